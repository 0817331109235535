"""What the fused operators and the fused layers share."""
