"""The ways in. A door only frames messages: tokens, limits and checks lie behind it."""
