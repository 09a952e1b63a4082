"""Trace a submitted module into a graph, and check that the graph does what the module does."""
