"""8-bit weights: `gemcut.quantize`."""
