"""`linear.select` and the priors for sparse regressions, against fixed truths."""

from collections.abc import Callable
from functools import partial

import numpy as np
import statsmodels.api as sm

import bayesmodels as bm
from benchmarks.calibration.trial import SHORT, Design, Outcome

FITS: dict[str, Callable[..., bm.Fit]] = {
    "select": bm.linear.select,
    "ZellnerSiow": partial(bm.linear.fit, prior=bm.priors.ZellnerSiow()),
    "Horseshoe": partial(bm.linear.fit, prior=bm.priors.Horseshoe()),
}


def _run(
    fit: str,
    rows: int,
    columns: int,
    real: int,
    effect: float,
    rho: float,
    rng: np.random.Generator,
) -> Outcome:
    """Only the real effects count: an interval around a null one covers it almost always."""
    X = np.sqrt(1 - rho) * rng.normal(size=(rows, columns)) + np.sqrt(rho) * rng.normal(
        size=(rows, 1)
    )
    y = effect * X[:, :real].sum(axis=1) + rng.normal(size=rows)
    fitted = FITS[fit](X, y, random_seed=rng, **SHORT)
    if fit == "select":  # the interval that it prints
        names = list(fitted.inclusion.index[:real])
        ours = fitted.given_inclusion().loc[names, ["lower", "upper"]].to_numpy()
    else:
        ours = fitted.interval("coef").to_numpy()[1 : 1 + real]
    theirs = (
        sm.OLS(y, sm.add_constant(X)).fit().conf_int()[1 : 1 + real] if rows > columns else None
    )
    return Outcome(
        np.full(real, effect), tuple(ours.T), None if theirs is None else tuple(theirs.T)
    )


DESIGNS = [
    Design("linear", f"{fit}: {name}", partial(_run, fit, *sizes))
    for fit, name, sizes in [
        ("select", "3 clear effects of 12, 100 rows", (100, 12, 3, 0.5, 0.0)),
        ("select", "the same, correlated at 0.7", (100, 12, 3, 0.8, 0.7)),
        # Each is two standard errors from zero, so it is more often out than in.
        ("select", "3 faint effects of 12, 100 rows", (100, 12, 3, 0.2, 0.0)),
        ("select", "8 effects of 8, 40 rows", (40, 8, 8, 0.4, 0.0)),
        ("select", "an effect 1e6 times the noise", (20, 5, 1, 1e6, 0.0)),
        ("select", "3 effects of 60, 50 rows", (50, 60, 3, 1.0, 0.0)),
        ("ZellnerSiow", "3 clear effects of 12, 100 rows", (100, 12, 3, 0.5, 0.0)),
        ("Horseshoe", "3 clear effects of 12, 100 rows", (100, 12, 3, 0.5, 0.0)),
    ]
]
