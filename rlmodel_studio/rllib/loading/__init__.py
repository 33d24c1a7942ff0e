"""From a stored policy, or a config, to a `Policy`: resolve its settings, build its network, bind its tensors."""
