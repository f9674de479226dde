"""The checked rows of a regression, and the steps by which they are read."""
