"""The arithmetic of a comparison: probabilities, differences and weights."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.core.display import OneLiner
from bayesmodels.errors import ComparisonError

NAMES = {
    "evidence": "evidence",
    "loo": "LOO",
    "waic": "WAIC",
    "bic": "BIC",
    "aic": "AIC",
    "mdl": "description length",
}
"""Each kind of score, and its name in a sentence."""
OUT_OF_REACH_NATS = 10.0
"""A model this far behind, 22,000 to 1, is taken to lose even if its own figure is in doubt."""
JEFFREYS_SCALE = ((100.0, "decisive"), (10.0, "strong"), (3.0, "moderate"))
"""The least Bayes factor that earns each word."""
WEAK_NATS = float(np.log(3))
"""On that scale, a lead of under 3 to 1 is weak."""

DIFFERENCE_COLUMNS = {"loo": ("elpd_diff", "elpd_diff_se"), "waic": ("waic_diff", "waic_diff_se")}
"""For each predictive score, the columns of a model's difference from the best, and of its error."""


@dataclass(frozen=True)
class BayesFactor(OneLiner):
    """How much better model `a` predicted the data than model `b`.

    `log` is in nats, and `se` is its Monte Carlo error.
    """

    a: str
    b: str
    log: float
    se: float
    reliable: bool = True
    note: str = ""
    """Which prior it is under, if that is not the one of the estimates."""

    @property
    def favours(self) -> str:
        """The name of the model that predicted the data better."""
        return self.a if self.log >= 0 else self.b

    @property
    def strength(self) -> str:
        """On Jeffreys' scale: weak below 3, moderate to 10, strong to 100, decisive above."""
        return next(
            (word for edge, word in JEFFREYS_SCALE if abs(self.log) >= np.log(edge)), "weak"
        )

    def __repr__(self) -> str:
        flag = "" if self.reliable else ". NOT RELIABLE"
        note = f". {self.note}" if self.note else ""
        return (
            f"log Bayes factor {self.log:.3f} ± {self.se:.3f} for {self.a!r} against {self.b!r}: "
            f"{odds(abs(self.log))} to 1, {self.strength} evidence for {self.favours!r}{flag}{note}"
        )


@dataclass(frozen=True, eq=False)
class Ranking:
    """One kind of score for every model."""

    by: str
    """The kind of score, such as "loo"."""
    columns: pd.DataFrame
    """This score's columns of the comparison's table, with a row for each model."""
    merit: pd.Series
    """What the models are ranked by: higher is better, and NaN is blank."""
    reliable: pd.Series
    remarks: dict[str, str]
    """Why a figure is blank or not reliable."""
    pointwise: dict[str, Array] = field(default_factory=dict)
    """For LOO and WAIC, each model's terms, with the rows in one order."""

    @property
    def ranked(self) -> list[str]:
        """The names of the models that have the score, best first."""
        if not self.merit.notna().any():
            first_with: dict[str, str] = {}
            for name, why in self.remarks.items():
                first_with.setdefault(why, name)
            reasons = " ".join(f"{name!r}: {why}" for why, name in list(first_with.items())[:3])
            raise ComparisonError(f"No model can be ranked by {self.by!r}. {reasons}")
        return list(self.merit.dropna().sort_values(ascending=False, kind="stable").index)

    @property
    def contenders(self) -> list[str]:
        """The models that could win if their figures are wrong."""
        near = self.merit.notna()
        if self.by == "evidence":
            reach = OUT_OF_REACH_NATS + 3 * self.columns.log_evidence_se
            near &= self.merit + reach > self.merit.max()
        elif self.by in (
            "loo",
            "waic",
        ):  # where these fail they are too high, so little more is allowed
            errors = self.columns[DIFFERENCE_COLUMNS[self.by][1]].fillna(0)
            near &= self.merit + OUT_OF_REACH_NATS + 2 * errors > self.merit.max()
        return list(near.index[near])

    @property
    def shaky(self) -> list[str]:
        """The contenders whose figures are not reliable."""
        return [name for name in self.contenders if not self.reliable[name]]

    def bayes_factor(self, a: str, b: str) -> BayesFactor:
        """Return the evidence for model `a` against model `b`, from a ranking by evidence."""
        log, se = self.columns.log_evidence, self.columns.log_evidence_se
        for name in (a, b):
            if np.isnan(log[name]):
                raise ComparisonError(f"{name!r} has no Bayes factor. {self.remarks[name]}")
        error = float(np.hypot(se[a], se[b])) if a != b else 0.0
        return BayesFactor(a, b, float(log[a] - log[b]), error, bool(self.reliable[[a, b]].all()))

    def copy(self) -> "Ranking":
        """Return a copy that the user may change without harm to the cached ranking."""
        tables = self.columns.copy(), self.merit.copy(), self.reliable.copy()
        terms = {name: values.copy() for name, values in self.pointwise.items()}
        return Ranking(self.by, *tables, dict(self.remarks), terms)


def odds(log: float) -> str:
    """Write exp(log) as odds that can be read at any size."""
    if log < np.log(1e6):
        value = float(np.exp(log))
        return f"{value:.1f}" if value < 10 else f"{float(f'{value:.2g}'):,.0f}"
    return "over a million"


def model_probabilities(log_weights: Array, errors: Array) -> tuple[Array, Array]:
    """Normalise log weights to probabilities, with Monte Carlo errors by the delta method.

    `errors` are those of the log weights. A NaN weight is left out, and stays NaN.
    """
    known = ~np.isnan(log_weights)
    probabilities, probability_errors = np.full((2, len(known)), np.nan)
    if np.isfinite(log_weights).any():
        p = np.exp(log_weights[known] - log_sum_exp(log_weights[known]))
        jacobian = np.diag(p) - np.outer(p, p)
        # An infinite error would give NaN, and no probability has an sd above a half.
        variance = jacobian**2 @ np.minimum(errors[known], 1e3) ** 2
        probabilities[known], probability_errors[known] = p, np.minimum(np.sqrt(variance), 0.5)
    return probabilities, probability_errors


def stacking_weights(pointwise: Array) -> Array:
    """Return the weights of the mixture of (models, rows) log densities that predicts best.

    They maximise the sum over rows of log(weights @ densities), as in Yao et al. (2018).
    """
    from scipy.optimize import minimize

    # Identical models would split their weight by rounding error; they share it evenly.
    distinct, copy_of, copies = np.unique(
        pointwise, axis=0, return_inverse=True, return_counts=True
    )
    density = np.exp(distinct - distinct.max(axis=0))
    count, rows = density.shape

    def loss(weights: Array) -> tuple[float, Array]:
        mixed = weights @ density + 1e-300
        return -np.log(mixed).sum() / np.sqrt(rows), -(density / mixed).sum(axis=1) / np.sqrt(rows)

    best = minimize(
        loss,
        np.full(count, 1 / count),
        jac=True,
        method="SLSQP",
        bounds=[(1e-12, 1)] * count,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
        options={"ftol": 1e-12, "maxiter": 500},
    ).x
    best = np.where(best < 1e-9, 0, best)
    return (best / best.sum() / copies)[copy_of]
