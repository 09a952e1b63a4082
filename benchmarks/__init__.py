"""Speed and memory, as ratios to the yardstick in one run."""
