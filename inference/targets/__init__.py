"""Densities that the moves work on."""
