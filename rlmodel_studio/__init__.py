"""Open, inspect and export Ray RLlib checkpoints of any release."""
