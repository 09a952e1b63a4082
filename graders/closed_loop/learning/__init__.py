"""Learns the cost still to come from played episodes, and the weight that it should have in a planner."""
