"""A policy of any framework: its steps, action head and provenance, and the protocol of what reads one."""
