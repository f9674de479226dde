"""Where `save` was."""

from bayesmodels.files.writing import save

__all__ = ["save"]
