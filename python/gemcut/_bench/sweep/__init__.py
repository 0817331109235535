"""`gemcut bench --sweep`: seeded random calls, to find the corners that no race covers."""
