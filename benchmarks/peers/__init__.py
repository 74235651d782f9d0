"""Corridor steps per second: qport beside the alternatives. Run it with `make bench`."""
