"""Everything that knows Ray RLlib: its checkpoints, releases, configs and networks, and training with it."""
