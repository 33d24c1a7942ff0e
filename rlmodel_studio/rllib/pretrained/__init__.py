"""Starts RLlib from pretrained weights: in a copy of a checkpoint, or in every trial of a config."""
