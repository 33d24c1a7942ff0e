"""Bytes in and out: sources, data formats read without running code, and safe output."""
