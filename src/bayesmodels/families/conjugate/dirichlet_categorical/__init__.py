"""The shares of several categories."""
