"""The export dialog: what to write, and what came of it."""
