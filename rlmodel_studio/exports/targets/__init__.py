"""The programs that an export can be made for, each with what it needs around the model."""
