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
OUT_OF_REACH_NATS = 10.0
JEFFREYS_SCALE = ((100.0, "decisive"), (10.0, "strong"), (3.0, "moderate"))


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
        return self.a if self.log >= 0 else self.b

    @property
    def strength(self) -> str:
        """On Jeffreys' scale: weak below 3, moderate to 10, strong to 100, decisive above."""
        return next(
            (word for edge, word in JEFFREYS_SCALE if abs(self.log) >= np.log(edge)), "weak"
        )

    def __repr__(self) -> str:
        return (
            f"log Bayes factor {self.log:.3f} ± {self.se:.3f} for {self.a!r} against {self.b!r}: "
            f"{odds(abs(self.log))} to 1, {self.strength} evidence for {self.favours!r}"
            f"{'' if self.reliable else '. NOT RELIABLE'}{f'. {self.note}' if self.note else ''}"
        )


@dataclass(frozen=True, eq=False)
class Ranking:
    """One kind of score for every model."""

    by: str
    columns: pd.DataFrame
    merit: pd.Series
    """What the models are ranked by: higher is better, and NaN is blank."""
    reliable: pd.Series
    remarks: dict[str, str]
    """Why a figure is blank or not reliable."""
    pointwise: dict[str, Array] = field(default_factory=dict)

    @property
    def ranked(self) -> list[str]:
        """The names of the models that have the score, best first."""
        if not self.merit.notna().any():
            first = {why: name for name, why in reversed(self.remarks.items())}
            distinct = [(name, why) for name, why in self.remarks.items() if first[why] == name]
            reasons = " ".join(f"{name!r}: {why}" for name, why in distinct[:3])
            raise ComparisonError(f"No model can be ranked by {self.by!r}. {reasons}")
        return list(self.merit.dropna().sort_values(ascending=False, kind="stable").index)

    @property
    def contenders(self) -> list[str]:
        """The models that could win if their figures are wrong."""
        near = self.merit.notna()
        if self.by == "evidence":
            reach = OUT_OF_REACH_NATS + 3 * self.columns.log_evidence_se
            near &= self.merit + reach > self.merit.max()
        elif self.by in ("loo", "waic"):  # where these fail, they flatter
            errors = self.columns[f"{'elpd' if self.by == 'loo' else 'waic'}_diff_se"].fillna(0)
            near &= self.merit + OUT_OF_REACH_NATS + 2 * errors > self.merit.max()
        return list(near.index[near])

    @property
    def shaky(self) -> list[str]:
        """The contenders whose figures are not reliable."""
        return [name for name in self.contenders if not self.reliable[name]]

    def bayes_factor(self, a: str, b: str) -> BayesFactor:
        log, se = self.columns.log_evidence, self.columns.log_evidence_se
        for name in (a, b):
            if np.isnan(log[name]):
                raise ComparisonError(f"{name!r} has no Bayes factor. {self.remarks[name]}")
        error = float(np.hypot(se[a], se[b])) if a != b else 0.0
        return BayesFactor(a, b, float(log[a] - log[b]), error, bool(self.reliable[[a, b]].all()))

    def copy(self) -> "Ranking":
        tables = self.columns.copy(), self.merit.copy(), self.reliable.copy()
        terms = {name: values.copy() for name, values in self.pointwise.items()}
        return Ranking(self.by, *tables, dict(self.remarks), terms)


def odds(log: float) -> str:
    """exp(log), readable at any size."""
    if log < np.log(1e6):
        value = float(np.exp(log))
        return f"{value:.1f}" if value < 10 else f"{float(f'{value:.2g}'):,.0f}"
    return "over a million"


def model_probabilities(log_weights: Array, errors: Array) -> tuple[Array, Array]:
    """Probabilities, and their Monte Carlo errors by the delta method. NaN stays NaN."""
    known = ~np.isnan(log_weights)
    chance, error = np.full((2, len(known)), np.nan)
    if np.isfinite(log_weights).any():
        p = np.exp(log_weights[known] - log_sum_exp(log_weights[known]))
        slopes = np.diag(p) - np.outer(p, p)
        variance = slopes**2 @ np.minimum(errors[known], 1e3) ** 2
        chance[known], error[known] = p, np.minimum(np.sqrt(variance), 0.5)
    return chance, error


def stacking_weights(pointwise: Array) -> Array:
    """The mixture of (models, rows) log densities that predicts best (Yao et al. 2018)."""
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

    found = minimize(
        loss,
        np.full(count, 1 / count),
        jac=True,
        method="SLSQP",
        bounds=[(1e-12, 1)] * count,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
        options={"ftol": 1e-12, "maxiter": 500},
    ).x
    found = np.where(found < 1e-9, 0, found)
    return (found / found.sum() / copies)[copy_of]
