"""The Config tab: an editor with findings, effective values and the network that the config builds."""
