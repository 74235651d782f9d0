"""Environments as games: the corridor, and Gymnasium's with settings that suit them."""
