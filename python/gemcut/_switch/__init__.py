"""`enable` and `disable`, their settings, and the adapter that they drive."""
