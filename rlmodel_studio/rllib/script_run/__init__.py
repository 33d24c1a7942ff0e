"""Runs a training script up to where it would train, on request, and checks what it has made by then."""
