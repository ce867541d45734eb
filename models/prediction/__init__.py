"""From posterior draws to predictions at new rows."""
