"""The window. It shows state and forwards intent, and holds no model logic."""
