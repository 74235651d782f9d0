"""Runs the tables: one writer for each, and no reply before its change is stored."""
