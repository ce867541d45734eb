"""A GP on many rows: choosing an approximation, sizing it and testing it."""
