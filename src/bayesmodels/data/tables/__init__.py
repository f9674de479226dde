"""Conversion of any container to checked columns of numbers and labels."""
