"""Runs a Tune search from a config file, in a process of its own. `client` imports nothing heavy."""
