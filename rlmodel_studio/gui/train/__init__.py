"""Training on from the open checkpoint."""
