"""Follows a Python script by its syntax tree, without running it, to the configs that it makes."""
