"""The reader of Stable-Baselines3's agents. It needs neither that library nor torch."""
