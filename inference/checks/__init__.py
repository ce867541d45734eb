"""Whether to trust the draws."""
