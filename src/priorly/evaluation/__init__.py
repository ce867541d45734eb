"""Judging models and samplers: comparison, cross-validation and calibration."""
