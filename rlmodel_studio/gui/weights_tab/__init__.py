"""The Weights tab: statistics, pictures of each tensor, their history and their health."""
