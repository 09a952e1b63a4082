"""Train and score rankers in sandboxes."""
