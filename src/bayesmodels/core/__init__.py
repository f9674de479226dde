"""Small general tools that know nothing of any model."""
