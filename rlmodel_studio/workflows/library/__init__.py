"""What a user does with the library: add folders, search, label, prune and share."""
