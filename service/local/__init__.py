"""Grading on this machine with no server: what `daedalus.grade`, `daedalus.compare` and their commands call."""
