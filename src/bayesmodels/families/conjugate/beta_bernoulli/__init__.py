"""The chance of a success, alone or in groups."""
