"""Runs in the user's Python, from 3.7 and Ray 0.8.6 on. It imports nothing of the studio outside this folder."""
