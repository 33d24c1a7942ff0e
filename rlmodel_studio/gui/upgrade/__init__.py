"""The dialog that carries a checkpoint into the installed Ray."""
