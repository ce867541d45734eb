"""Gaussian terms given Gaussian data: evidence, draws, predictions and leave-one-out."""
