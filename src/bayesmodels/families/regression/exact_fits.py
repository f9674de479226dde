"""What every solver says of a response that its predictors give exactly."""

from bayesmodels.errors import DataError

LEAST_ROUNDINGS = 100.0
"""Residuals of fewer rounding errors than this may be nothing else."""
VANISHED_SHARE = 1e-4
"""Without noise in the data, the search for the mode goes on to below this share of their size."""


def no_noise(response: str, predictors: str = "columns") -> DataError:
    """Make the error for a response that has no noise, on which a sampler would run long and fail."""
    return DataError(
        f"The {predictors} give {response!r} exactly, or to the last few digits, so it has no noise "
        "to learn. If it was computed from one of them, leave that one out."
    )
