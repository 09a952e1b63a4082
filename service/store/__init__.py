"""The database, which is the only truth about jobs, entries and tokens. Functions here run in the caller's session."""
