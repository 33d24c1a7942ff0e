"""Statistics, health and comparison of checkpoints."""
