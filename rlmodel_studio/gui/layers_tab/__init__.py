"""The Layers tab: the network as a tree and as a picture."""
