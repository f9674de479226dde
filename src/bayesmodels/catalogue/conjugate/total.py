"""A log likelihood that has already been summed, as a term of a PyMC model."""

from typing import Any

import pymc as pm


def observe_total(log_likelihood: Any) -> None:
    """Add it as an observed term. As a potential, SMC would take it for part of the prior."""
    pm.CustomDist("total", log_likelihood, logp=_total, observed=0.0)


def _total(value: Any, log_likelihood: Any) -> Any:
    return log_likelihood + value
