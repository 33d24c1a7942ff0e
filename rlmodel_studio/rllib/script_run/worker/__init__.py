"""Runs in the user's Python, 3.7 or later, which need not have the studio. It shares the guards of custom models."""
