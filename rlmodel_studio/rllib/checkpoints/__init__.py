"""Reads RLlib checkpoints of any release as data."""
