"""What `qport tables`, `show`, `plot` and `dashboard` ask of the server, and how they show it."""
