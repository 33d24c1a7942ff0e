"""What the user's library remembers. It knows no framework: the workflows tell it what they find."""
