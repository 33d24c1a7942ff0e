"""Tune experiments: their trials, learning curves, hyperparameters and checkpoints."""
