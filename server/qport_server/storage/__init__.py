"""Keeps arrays on disk: sheets note which rows changed, and a table's file logs those rows."""
