"""The prompt that asks before the user's code runs, and the job that builds the model."""
