"""One module for each subcommand of `qport`, and the parts that they share."""
