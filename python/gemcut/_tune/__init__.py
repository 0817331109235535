"""`gemcut tune`."""
