"""Elliptical slice sampling as a NumPyro kernel, for a model of your own."""
