"""A file for each thing that a user does. The window, the command line and the library all call these."""
