"""What users hold: fits, predictions and comparisons, and the one way to choose among candidates."""
