"""Keeps arrays on disk: arrays note which rows changed, and a table's file logs those rows."""
