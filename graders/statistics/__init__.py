"""Turn scores into figures: baselines, differences beyond rounding, and the Ladder."""
