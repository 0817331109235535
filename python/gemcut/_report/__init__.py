"""The log, and what a program ends with: reports, checks and recordings."""
