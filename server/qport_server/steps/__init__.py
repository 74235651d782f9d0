"""Turns the requests of games into checked transitions, and answers them."""
