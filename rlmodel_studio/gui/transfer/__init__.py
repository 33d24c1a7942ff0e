"""The dialogs that map pretrained weights and run a search."""
