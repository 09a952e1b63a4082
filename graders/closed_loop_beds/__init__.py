"""Grades on a `ClosedLoopBed`: records its labels, and scores rankers by playing its task."""
