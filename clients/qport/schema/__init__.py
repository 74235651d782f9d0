"""What a table is made of, in Python's terms: features, observations and settings."""
