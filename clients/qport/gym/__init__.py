"""Gymnasium environments as games: their features, and settings that suit them."""
