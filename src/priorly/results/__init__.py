"""What a fit offers: its summaries, predictions and comparisons."""
