"""The default Bayes factor for a term against fixed truths: `python -m benchmarks.calibration.choice`.

Each data set has a covariate x, which is weak or strong, and a factor g that is tested. Its effects are
zero, or of a size at which a classical test is on the edge of p = 1e-5.
"""

import sys
import warnings
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.signal import lfilter
from scipy.special import expit

import bayesmodels as bm
from benchmarks.tables import markdown, rewrite_section

CLEAR_P = 1e-5
MOST_FALSE_SHARE = 0.05
MODERATE = np.log(3)
"""Two Bayes factors contradict each other if they are at least moderate, in opposite directions."""
TRIALS = 5


@dataclass(frozen=True)
class Family:
    name: str
    draw: Callable[[np.random.Generator, np.ndarray], np.ndarray]
    noise: float
    """About the sd with which one row measures the linear predictor."""
    strong: float = 1.5
    """The slope of a strong covariate."""
    options: dict[str, object] = field(default_factory=dict)
    fit: Callable[..., Any] | None = None
    """The call that fits it, if that is not `glm.fit` with this name."""


def _gamma(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return rng.gamma(4, np.exp(eta) / 4)


def _kept(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return rng.random(len(eta)) < 0.7


def _categorical(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return np.argmax(np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(len(eta), 3)), axis=1)


def _serial(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return eta + lfilter([0.8], [1, -0.6], rng.normal(size=len(eta)))


def _with_serial_errors(formula: str, frame: pd.DataFrame, **options: Any) -> Any:
    return bm.linear.fit(f"{formula} + ar1(t)", frame.assign(t=frame.index), **options)


def _times(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return np.minimum((rng.exponential(size=len(eta)) / np.exp(eta)) ** 0.7, LAST_TIME)


def _survival(formula: str, frame: pd.DataFrame, **options: Any) -> Any:
    return bm.survival.fit(formula, frame, frame.y < LAST_TIME, **options)


LAST_TIME = 1.2
ZEROS: dict[str, object] = {"zeros": "~ 1"}
FAMILIES = [
    Family("normal", lambda r, e: r.normal(e), 1.0, 20.0),
    Family("student_t", lambda r, e: e + r.standard_t(4, len(e)), 1.2, 20.0),
    Family("bernoulli", lambda r, e: r.binomial(1, expit(e)), 2.2),
    Family("binomial", lambda r, e: r.binomial(TRIALS, expit(e)), 1.0, options={"trials": TRIALS}),
    Family("poisson", lambda r, e: r.poisson(3 * np.exp(e)), 0.5, 1.0),
    Family("negative_binomial", lambda r, e: r.poisson(5 * _gamma(r, e)), 0.7, 1.0),
    Family("gamma", _gamma, 0.5),
    Family("beta", lambda r, e: r.beta(20 * expit(e), 20 * expit(-e)).clip(1e-9, 1 - 1e-9), 0.5, 1),
    Family("ordinal", lambda r, e: np.digitize(e + r.logistic(size=len(e)), [-1, 0, 1]), 1.9),
    Family("categorical", _categorical, 1.4, 1.0),
    Family(
        "zero_inflated_poisson",
        lambda r, e: r.poisson(8 * np.exp(e)) * _kept(r, e),
        0.4,
        0.7,
        ZEROS,
    ),
    Family(
        "zero_inflated_negative_binomial",
        lambda r, e: r.poisson(20 * _gamma(r, e)) * _kept(r, e),
        0.7,
        0.7,
        ZEROS,
    ),
    Family("hurdle_gamma", lambda r, e: _gamma(r, e) * _kept(r, e), 0.6, options=ZEROS),
    Family("hurdle_lognormal", lambda r, e: r.lognormal(e) * _kept(r, e), 1.2, options=ZEROS),
    Family("hurdle_poisson", lambda r, e: r.poisson(8 * np.exp(e)) * _kept(r, e), 0.4, 0.7, ZEROS),
    Family(
        "hurdle_negative_binomial",
        lambda r, e: r.poisson(20 * _gamma(r, e)) * _kept(r, e),
        0.7,
        0.7,
        ZEROS,
    ),
    Family(
        "bounds=",
        lambda r, e: np.maximum(r.normal(e), 0),
        1.2,
        1.5,
        {"bounds": (0, None)},
        bm.linear.fit,
    ),
    Family("se=", lambda r, e: r.normal(e), 1.0, 20.0, {"se": 0.8}, bm.linear.fit),
    Family("ar1()", _serial, 0.7, 20.0, fit=_with_serial_errors),
    Family("survival", _times, 1.2, 1.0, fit=_survival),
]
SHAPES = {
    (20, 1): 6,
    (100, 1): 8,
    (100, 5): 8,
    (600, 40): 3,
    (1000, 1): 6,
    (2000, 100): 1,
    (20_000, 50): 0,
    (100_000, 1): 1,
}
"""By rows and columns of the term: the pairs of a null and a real data set for each other family
than the normal. The costly shapes get few."""
NORMAL_PAIRS = 15
"""For each shape. A normal response is cheap, and only it has `linear.select` and a t-test."""


@dataclass(frozen=True)
class Outcome:
    family: str
    rows: int
    columns: int
    is_real: bool
    p: float
    log_bayes_factor: float
    reliable: bool
    bic_favours: bool
    contradicted: bool
    """Whether `compare`, `linear.select` or `hypotheses.ttest` says the opposite, unflagged."""
    selection_defers: bool
    """Whether `linear.select` flags its own answer, and refers to this one."""


def simulated(
    family: Family, rows: int, columns: int, is_real: bool, rng: np.random.Generator
) -> pd.DataFrame:
    levels = rng.permutation(rows) % (columns + 1)
    x, effects = rng.normal(size=rows), stats.zscore(rng.normal(size=columns + 1)[levels])
    noncentrality = rng.uniform(0.3, 1.5) * (stats.chi2.isf(CLEAR_P, columns) - columns)
    size = family.noise * np.sqrt(noncentrality / rows) * is_real
    eta = rng.choice([0.1, family.strong]) * x + size * effects
    return pd.DataFrame({"x": x, "g": pd.Categorical(levels), "y": family.draw(rng, eta)})


def outcome(
    family: Family, rows: int, columns: int, is_real: bool, rng: np.random.Generator
) -> Outcome:
    """The evidence is the same whatever method fitted, so the maximum likelihood serves both tests."""
    frame = simulated(family, rows, columns, is_real, rng)
    options = {"method": "mle", "random_seed": rng, "progressbar": False} | family.options
    fit = family.fit or partial(bm.glm.fit, family=family.name)
    whole, smaller = (fit(formula, frame, **options) for formula in ("y ~ x + g", "y ~ x"))
    first, second = whole.scores.best_fit(), smaller.scores.best_fit()
    ratio = 2 * (first.log_likelihood - second.log_likelihood)
    extra = whole.problem.description.n_parameters - smaller.problem.description.n_parameters
    p, factor = stats.chi2.sf(ratio, extra), whole.test("g")
    contradicted = defers = False
    if family.name == "normal":
        spare = rows - columns - 2
        p = stats.f.sf(np.expm1(ratio / rows) * spare / columns, columns, spare)
        compared = bm.compare({"with": whole, "without": smaller}).bayes_factor("with", "without")
        selected = bm.linear.select("y ~ x + g", frame, progressbar=False).test("g")
        defers = not selected.reliable
        contradicted = _contradict(factor.log, compared.log, 0.0 if defers else selected.log)
        if columns == 1:  # a t-test has no covariate
            ttest = bm.hypotheses.ttest(frame.y[frame.g == 0], frame.y[frame.g == 1])
            contradicted |= _contradict(bm.linear.fit("y ~ g", frame).test("g").log, ttest.log)
    by_bic = bool(ratio > extra * np.log(rows))
    return Outcome(
        family.name,
        rows,
        columns,
        is_real,
        p,
        factor.log,
        factor.reliable,
        by_bic,
        contradicted,
        defers,
    )


def _contradict(*logs: float) -> bool:
    return min(logs) < -MODERATE and max(logs) > MODERATE


def on_trial(family: Family, rows: int, columns: int, pairs: int) -> list[Outcome]:
    """Bayes factors that flag themselves are kept in: leaving them out could hide a fault."""
    seed = zlib.crc32(f"{family.name} {rows} {columns}".encode())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [
            outcome(family, rows, columns, bool(place % 2), rng)
            for place, rng in enumerate(np.random.default_rng(seed).spawn(2 * pairs))
        ]


def failures(outcomes: pd.DataFrame, errors: float) -> list[str]:
    """The aims that are missed. The share of false finds may be so many standard errors too high."""
    favoured, real = outcomes.log_bayes_factor > 0, outcomes.is_real
    slack = errors * np.sqrt(MOST_FALSE_SHARE * (1 - MOST_FALSE_SHARE) / (~real).sum())
    missed = {
        "a clear term is called absent": (~favoured & (outcomes.p < CLEAR_P)).any(),
        "null terms are favoured too often": favoured[~real].mean() >= MOST_FALSE_SHARE + slack,
        "BIC finds more real terms": favoured[real].sum() < outcomes.bic_favours[real].sum(),
        "two of our tests contradict each other": outcomes.contradicted.any(),
    }
    return [aim for aim, is_missed in missed.items() if is_missed]


def row(name: str, outcomes: pd.DataFrame) -> dict[str, str]:
    null, real = outcomes[~outcomes.is_real], outcomes[outcomes.is_real]
    clear = outcomes[outcomes.p < CLEAR_P]
    false = (null.log_bayes_factor > 0).mean()
    return {
        "data sets": f"{name} ({len(outcomes):,})",
        "p < 1e-5, called absent": f"{(clear.log_bayes_factor <= 0).sum()} of {len(clear)}",
        "null, favoured": f"{false:.1%}" if false < MOST_FALSE_SHARE else f"**{false:.1%}**",
        "by over 3 to 1": f"{(null.log_bayes_factor > MODERATE).mean():.1%}",
        "null, by BIC": f"{null.bic_favours.mean():.1%}",
        "real, favoured": f"{(real.log_bayes_factor > 0).mean():.0%}",
        "real, by BIC": f"{real.bic_favours.mean():.0%}",
        "contradicted": str(outcomes.contradicted.sum()),
        "`select` defers": str(outcomes.selection_defers.sum()),
        "flagged": str((~outcomes.reliable).sum()),
    }


def table(outcomes: pd.DataFrame) -> Sequence[dict[str, str]]:
    by_shape = outcomes.groupby(["rows", "columns"])
    return [
        row("all", outcomes),
        *(row(f"{rows:,} rows, {columns + 1} levels", some) for (rows, columns), some in by_shape),
        *(row(f"`{name}`", some) for name, some in outcomes.groupby("family", sort=False)),
    ]


def main(names: list[str]) -> int:
    """Run the families of these names, and rewrite only their rows; or else run them all."""
    outcomes = pd.DataFrame(
        each
        for family in FAMILIES
        if family.name in names or not names
        for shape, pairs in SHAPES.items()
        for each in on_trial(family, *shape, NORMAL_PAIRS if family.name == "normal" else pairs)
    )
    rows = table(outcomes)[-len(names) :]
    rewrite_section("calibration.md", "choice", markdown(rows), partial=bool(names))
    print(*(missed := failures(outcomes, errors=2)), sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
