"""A player takes what a game saw, and gives its next action."""
