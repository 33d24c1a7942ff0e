"""Runs a file of the user's in a process of its own, for any framework's reader."""
