"""Runs in the user's Python, from 3.7 on. Of the studio, it imports only `user_code/worker`."""
