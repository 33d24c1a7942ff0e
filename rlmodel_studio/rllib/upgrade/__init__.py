"""Carries a checkpoint of any release into the installed Ray. Planning imports no Ray; a child process writes."""
