"""Runs a function elsewhere, on Ray or in a child process, with progress and cancel."""
