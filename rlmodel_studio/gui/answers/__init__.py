"""Asks the user for what a checkpoint does not say."""
