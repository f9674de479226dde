"""Group effects and smooths: normal effects, whose spread is learned, and which are integrated out."""
