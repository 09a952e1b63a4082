"""Plays episodes of a task: in worker processes, with each call checked, and so that a stopped run resumes."""
