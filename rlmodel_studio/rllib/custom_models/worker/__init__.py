"""Runs in the user's Python, from 3.7 and Ray 0.8.6 on. Of the studio, it imports only `user_code/worker`."""
