"""Observation and action spaces, without gym."""
