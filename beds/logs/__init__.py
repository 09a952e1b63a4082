"""A planner's own logged episodes: reading them, diagnosing them, and making a bed of them."""
