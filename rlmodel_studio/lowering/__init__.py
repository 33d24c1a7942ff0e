"""Turns a traced torch or TensorFlow graph into our primitives, so that every format and the NumPy run have it."""
