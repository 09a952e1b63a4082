"""Learns a ranker from a log: boosted trees, networks, and their blend."""
