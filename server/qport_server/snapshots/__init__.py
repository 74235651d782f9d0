"""Moves whole tables: export, import, copy and relearn."""
