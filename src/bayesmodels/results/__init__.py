"""What users hold: fits, predictions and comparisons, and the ways to make and save them."""
