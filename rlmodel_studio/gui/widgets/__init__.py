"""Widgets that several tabs and dialogs share."""
