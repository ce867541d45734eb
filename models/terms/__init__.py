"""The terms that add up to eta."""
