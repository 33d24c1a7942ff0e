"""The export dialog: what to write, the jobs that write it, and their result."""
