"""What `qport tables`, `show`, `plot` and `dashboard` ask of the server, as plain data."""
