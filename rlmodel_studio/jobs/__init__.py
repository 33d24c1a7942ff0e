"""The Ray runner: runs a function by name, with progress and cancel."""
