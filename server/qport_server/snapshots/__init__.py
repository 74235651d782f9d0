"""Moves whole tables: export, import and copy."""
