"""The Checkpoints tab: experiments, learning curves, and an overview of the open checkpoint."""
