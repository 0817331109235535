"""`gemcut run`."""
