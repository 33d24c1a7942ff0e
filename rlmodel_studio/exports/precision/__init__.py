"""Kernels in float16 or int8. Only their storage changes: a step still computes in float32, in every runtime."""
