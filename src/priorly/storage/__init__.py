"""Saved fits: one versioned netCDF file, of data only."""
