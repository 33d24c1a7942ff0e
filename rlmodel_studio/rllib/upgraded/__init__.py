"""The Python files that an upgrade writes: their fixed text, and reading them back as data, without running them."""
