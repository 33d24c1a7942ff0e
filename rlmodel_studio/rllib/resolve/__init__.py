"""The one place where releases differ: config, tensor names and release become a `ModelSpec`."""
