"""Custom models: builds one from the user's file, in the user's Python, and turns it into an ordinary policy."""
