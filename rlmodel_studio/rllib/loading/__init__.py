"""Makes a `Policy` of a stored one or of a config: resolve its settings, build its network, bind its tensors."""
