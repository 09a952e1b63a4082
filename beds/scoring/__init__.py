"""Evaluates scores on a log, in the caller's own process."""
