"""One module for each subcommand of `qport`."""
