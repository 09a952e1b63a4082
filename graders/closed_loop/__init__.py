"""Plays a user's task with and without rerankers, compares them, and learns a better one. Nothing is sandboxed."""
