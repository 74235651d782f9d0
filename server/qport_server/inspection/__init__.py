"""Looks inside a table without changing it, and without holding up its games."""
