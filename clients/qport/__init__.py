"""The qport SDK."""
