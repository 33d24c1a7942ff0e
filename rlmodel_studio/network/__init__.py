"""Layers, the primitives that they trace into, and the NumPy run. Nothing here knows of RLlib."""
