"""How often `check()` fails: on data from the model, and on data that break it in one way.

Run it as `python -m benchmarks.calibration.checks`. A word as its argument runs the rows with that.
"""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

import bayesmodels as bm
from bayesmodels.core.arrays import Array
from benchmarks.tables import markdown, rewrite_section

type Simulate = Callable[[Generator, Array, pd.DataFrame], Array]
"""The response, from a linear predictor and the inputs."""
type Trial = Callable[[Generator], bm.Fit]

REPEATS = 100
FORMULA = "y ~ x + z + arm"


def rows(rng: Generator, n: int) -> tuple[pd.DataFrame, Array]:
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(size=n)})
    frame["arm"] = rng.permutation(np.resize(list("abc"), n))
    return frame, (0.5 + 0.6 * frame.x - 0.5 * frame.z + 0.4 * (frame.arm == "b")).to_numpy()


def regression(
    simulate: Simulate, family: str = "", n: int = 200, sort: Any = None, **options: Any
) -> Trial:

    def fit(rng: Generator) -> bm.Fit:
        frame, eta = rows(rng, n)
        frame["y"] = simulate(rng, eta, frame)
        frame = frame.sort_values(sort) if sort else frame
        entry, stated = (bm.glm, {"family": family}) if family else (bm.linear, {})
        return entry.fit(FORMULA, frame, **stated, **options, random_seed=rng, progressbar=False)

    return fit


def other(
    entry: str, simulate: Callable[[Generator], Array], *arguments: Any, **options: Any
) -> Trial:
    return lambda rng: getattr(bm, entry).fit(
        simulate(rng), *arguments, **options, random_seed=rng, progressbar=False
    )


def normal(rng: Generator, eta: Array, frame: pd.DataFrame) -> Array:
    return rng.normal(eta)


def bernoulli(rng: Generator, eta: Array, frame: pd.DataFrame) -> Array:
    return rng.binomial(1, expit(2 * eta - 1))


def poisson(rng: Generator, eta: Array, frame: pd.DataFrame) -> Array:
    return rng.poisson(2 * np.exp(eta))


def negative_binomial(rng: Generator, eta: Array, frame: pd.DataFrame) -> Array:
    return poisson(rng, eta + np.log(rng.gamma(2, 1 / 2, len(eta))), frame)


def gamma(rng: Generator, eta: Array, frame: pd.DataFrame) -> Array:
    return rng.gamma(3, np.exp(eta) / 3)


def ordinal(rng: Generator, eta: Array, frame: pd.DataFrame) -> Array:
    return np.digitize(rng.logistic(2 * eta), [-1, 0.5, 2])


def categorical(rng: Generator, eta: Array, frame: pd.DataFrame) -> Array:
    chosen = np.argmax(rng.gumbel(np.outer(eta, [0, 1, -1])), axis=1)
    return np.array(["p", "q", "r"])[chosen]


def with_zeros(simulate: Simulate) -> Simulate:
    return lambda rng, eta, frame: simulate(rng, eta, frame) * (rng.random(len(eta)) > 0.3)


def bent(simulate: Simulate, bend: float) -> Simulate:
    return lambda rng, eta, frame: simulate(rng, eta + bend * (frame.x.to_numpy() ** 2 - 1), frame)


def wandering(rng: Generator, eta: Array, frame: pd.DataFrame) -> Array:
    noise = rng.normal(size=len(eta))
    return eta + np.convolve(noise, 0.3 ** np.arange(20))[: len(eta)]


def factors(noise: Array | float) -> Callable[[Generator], Array]:
    return lambda rng: (
        rng.normal(size=(300, 2)) @ rng.normal(size=(2, 8)) + rng.normal(0, noise, (300, 8))
    )


def wide(rng: Generator) -> bm.Fit:
    x = rng.normal(size=(60, 20))
    return bm.linear.fit(x, x[:, 0] + rng.normal(size=60), random_seed=rng)


def curve(rng: Generator) -> bm.Fit:
    x = np.sort(rng.uniform(-2, 2, 80))
    return bm.curve.fit(x, x**3 - x + rng.normal(size=80), size=3, random_seed=rng)


def clusters(rng: Generator) -> Array:
    return rng.normal(size=(200, 2)) + 5 * rng.integers(2, size=(200, 1))


SOUND = {
    "linear, 20 rows": regression(normal, n=20),
    "linear": regression(normal),
    "linear, 5,000 rows": regression(normal, n=5000),
    "linear, sorted by x": regression(normal, sort="x"),
    "linear, sorted by y": regression(normal, sort="y"),
    "linear, sorted by arm and y": regression(normal, sort=["arm", "y"]),
    "linear, least squares": regression(normal, n=40, method="mle"),
    "linear, 20 columns in 60 rows": wide,
    "curve": curve,
    "glm student_t": regression(lambda rng, eta, _: eta + rng.standard_t(4, len(eta)), "student_t"),
    "glm bernoulli": regression(bernoulli, "bernoulli"),
    "glm bernoulli, sorted by y": regression(bernoulli, "bernoulli", sort="y"),
    "glm binomial": regression(
        lambda rng, eta, _: rng.binomial(8, expit(eta)), "binomial", trials=8
    ),
    "glm poisson": regression(poisson, "poisson"),
    "glm negative_binomial": regression(negative_binomial, "negative_binomial"),
    "glm zero_inflated_poisson": regression(with_zeros(poisson), "zero_inflated_poisson"),
    "glm gamma": regression(gamma, "gamma"),
    "glm hurdle_gamma": regression(with_zeros(gamma), "hurdle_gamma"),
    "glm beta": regression(lambda rng, eta, _: rng.beta(8 * expit(eta), 8 * expit(-eta)), "beta"),
    "glm ordinal": regression(ordinal, "ordinal"),
    "glm categorical": regression(categorical, "categorical"),
    "gamma_poisson": other("gamma_poisson", lambda rng: rng.poisson(2, 50)),
    "gamma_exponential": other("gamma_exponential", lambda rng: rng.exponential(2, 50)),
    "beta_bernoulli": other("beta_bernoulli", lambda rng: rng.binomial(20, 0.2, 30), trials=20),
    "dirichlet_categorical": other(
        "dirichlet_categorical", lambda rng: rng.choice(list("aabc"), 50)
    ),
    "normal": other("normal", lambda rng: rng.normal(size=(100, 5))),
    "pca": other("pca", factors(0.5), 2, method="mle"),
    "pca, 200 columns": other("pca", lambda rng: rng.normal(size=(100, 200)), 0, method="mle"),
    "pca, k too large": other("pca", factors(0.5), 5, method="mle"),
    "gmm": other("gmm", clusters, 2, method="mle"),
}
# Each with the check that should fail.
BROKEN = {
    "linear, a bend of 0.3 x^2": (regression(bent(normal, 0.3)), "curvature"),
    "linear, noise doubled in an arm": (
        regression(lambda rng, eta, frame: rng.normal(eta, 1 + (frame.arm == "c"))),
        "unequal noise",
    ),
    "linear, t(3) noise": (
        regression(lambda rng, eta, _: eta + rng.standard_t(3, len(eta))),
        "tails",
    ),
    "linear, skewed noise": (
        regression(lambda rng, eta, _: eta + rng.gamma(4, size=len(eta))),
        "skew",
    ),
    "linear, autocorrelation 0.3": (regression(wandering), "serial correlation"),
    "glm bernoulli, a bend of 0.8 x^2": (
        regression(bent(bernoulli, 0.4), "bernoulli"),
        "curvature",
    ),
    "glm poisson, a bend of 0.15 x^2": (regression(bent(poisson, 0.15), "poisson"), "curvature"),
    "glm poisson, alpha = 2": (regression(negative_binomial, "poisson"), "dispersion"),
    "glm poisson, 30% more zeros": (regression(with_zeros(poisson), "poisson"), "zeros"),
    "gamma_poisson, alpha = 2": (
        other("gamma_poisson", lambda rng: rng.negative_binomial(2, 0.4, 50)),
        "dispersion",
    ),
    "normal, two clusters": (other("normal", clusters), "tails"),
    "pca, noise from 0.3 to 1": (
        other("pca", factors(np.linspace(0.3, 1, 8)), 2, method="mle"),
        "unequal noise",
    ),
    "pca, the same with k = 6": (
        other("pca", factors(np.linspace(0.3, 1, 8)), 6, method="mle"),
        "noise as components",
    ),
}


def failed(fit: Trial, repeats: int) -> list[list[str]]:
    """For each of so many data sets, the checks that fail."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bm.ConvergenceWarning)
        tables = [fit(np.random.default_rng(seed)).check() for seed in range(repeats)]
    return [list(table.index[~table.ok]) for table in tables]


def main(word: str = "") -> None:
    rows = []
    for name, (fit, wanted) in ({name: (fit, "") for name, fit in SOUND.items()} | BROKEN).items():
        if word in name:
            found = failed(fit, REPEATS)
            share = np.mean([wanted in each if wanted else bool(each) for each in found])
            rows.append({"fit": name, "check": wanted or "any", "failed": f"{share:.0%}"})
    for section, sound in (("sound", True), ("broken", False)):
        if own := [row for row in rows if (row["check"] == "any") == sound]:
            rewrite_section("checks.md", section, markdown(own), partial=bool(word))


if __name__ == "__main__":
    main(*sys.argv[1:])
