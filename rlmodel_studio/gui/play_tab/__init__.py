"""The Play tab: watch a policy in its environment, and score it."""
