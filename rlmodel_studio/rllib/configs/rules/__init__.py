"""The rules of a check. Each takes a Review and adds findings to it."""
