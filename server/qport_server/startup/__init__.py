"""Brings the server up, and takes it down."""
