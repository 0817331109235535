"""`gemcut bench`: races against stock PyTorch and other libraries."""
