"""The `gemcut` command, and what its subcommands share."""
