"""Moves: each is a pure step, with the noise that it needs."""
