"""What each Ray release accepts: its keys, types, defaults and renames."""
