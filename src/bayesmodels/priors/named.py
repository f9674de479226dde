"""The choices about priors that are made by name."""

from typing import Literal, get_args

from bayesmodels.errors import DataError, suggest

OBJECTIVE = ("flat", "jeffreys", "reference")
"""The names of the non-informative priors, which each entry defines for its own model."""

type Hyper = Literal["integrate", "ml2", "map2"]
"""How hyperparameters are treated: integrated out, or tuned to maximise the evidence or their posterior."""


def is_objective(prior: object) -> bool:
    """Whether this names one of an entry's non-informative priors."""
    return isinstance(prior, str) and prior in OBJECTIVE


def require_hyper(hyper: object) -> None:
    """Refuse an unknown way to treat hyperparameters."""
    names = get_args(Hyper.__value__)
    if not isinstance(hyper, str) or hyper not in names:
        raise DataError(f"There is no hyper={hyper!r}. {suggest(hyper, names)}")
