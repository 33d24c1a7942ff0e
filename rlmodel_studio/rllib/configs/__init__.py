"""Reads RLlib configs without running them, checks them against a release, and edits them."""
