"""What every solver says of a response that its predictors give exactly."""

from bayesmodels.errors import DataError

LEAST_ROUNDINGS = 100.0
"""Residuals of fewer rounding errors than this may be nothing else."""
VANISHED_SHARE = 1e-4
"""A fitted noise sd below this share of the response's scale has collapsed. The search for the
posterior's mode drives it at least so low when the predictors give the response exactly."""


def no_noise(response: str, predictors: str = "columns") -> DataError:
    """Make the error for a response that has no noise, on which a sampler would run long and fail."""
    return DataError(
        f"The {predictors} give {response!r} exactly, or to the last few digits, so it has no noise "
        "to learn. If it was computed from one of them, leave that one out."
    )
