"""The array functions, and `sample` and `distributed`, which stand on them."""
