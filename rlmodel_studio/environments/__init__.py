"""Runs a policy in an environment, or over recorded observations."""
