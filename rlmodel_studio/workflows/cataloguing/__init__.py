"""What the other workflows need of the library: to know a model, to find it again, and to note what was done to it."""
