"""Chains of one sampler on one posterior, with their warm-up."""
