"""Writes a policy in each format, and checks what was written."""
