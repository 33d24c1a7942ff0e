"""Reads the weight files of Keras, torch, NumPy and safetensors as data."""
