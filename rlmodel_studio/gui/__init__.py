"""The window. It shows state and forwards intent, and starts work only through `workflows`."""
