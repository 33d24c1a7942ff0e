"""A file per family of networks. Each is a function of the spec; none compares releases."""
