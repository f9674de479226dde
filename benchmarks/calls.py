"""The CPU time of every entry, and of the public calls on its fit. Run it as `python -m benchmarks.calls`.

Words on the command line choose the cases whose names hold any of them. A fit's methods are found by
looking, so a new one is timed without a change here, unless it needs arguments.
"""

import inspect
import signal
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn import decomposition, linear_model, mixture

import bayesmodels as bm
from bayesmodels import estimators
from bayesmodels.results.prediction import Prediction
from benchmarks.tables import markdown, rewrite_section

SIZES = (1_000, 10_000)
WARM_UP_ROWS = 100
"""A first fit of this size pays for imports and compiling, and is not timed."""
LATER_ROWS = 100
"""The rows that follow the fitted ones, for `update` and `log_predictive`."""
CAP_SECONDS = 6.0
"""A little over the 5 s that no ordinary call should take."""
SHOWN_SECONDS = 1.0
"""The table names the calls that take longer than this, and otherwise the slowest."""
REFITTING = ("kfold", "lfo", "update", "stability", "prior_predictive", "to_arviz")
"""These refit, or build the PyMC model, and are timed at the smaller size only."""
ANSWERS = ("predict", "means")
"""The calls of a case that differs from a fully timed one only in its family or its interface."""
QUIET = {"random_seed": 0, "progressbar": False}
FORMULA = "x + z + arm"
NUMBERS = ["x", "z", "w"]
MEASURES = [f"m{column}" for column in range(6)]

type OfTable = Callable[[pd.DataFrame], Any]


@dataclass(frozen=True)
class Case:
    """One way to fit the simulated table."""

    fit: OfTable
    new: Callable[[pd.DataFrame], tuple[Any, ...]] = lambda table: (table,)
    """Gives the arguments with which `update` and `log_predictive` take rows."""
    peer: OfTable | None = None
    only: tuple[str, ...] | None = None
    """The calls to time, if not all."""
    arguments: Mapping[str, Callable[[pd.DataFrame], tuple[Any, ...]]] = field(default_factory=dict)


def simulated(rows: int) -> pd.DataFrame:
    """Simulate inputs, a response for each family, clustered measurements, words and a series."""
    rng, times = np.random.default_rng(0), np.arange(rows)
    x, z, w, noise = rng.normal(size=(4, rows))
    arm, group = rng.choice(list("abc"), rows), times % (rows // 20)
    eta, effects = x / 2 - z / 3 + (arm == "b") / 2, rng.normal(size=rows // 20)[group]
    mean, latent, kept = np.exp(1 + eta), eta + rng.logistic(size=rows), rng.random(rows) > 0.3
    counts, state = rng.negative_binomial(2, 2 / (2 + mean)), np.cumsum(rng.random(rows) < 0.05) % 3
    measures = rng.normal(size=(rows, 6)) + 2 * rng.normal(size=(3, 6))[state]
    return pd.DataFrame(measures, columns=MEASURES).assign(
        x=x, z=z, w=w, arm=arm, g=group, state=state, trials=20,
        normal=eta + noise, grouped=eta + effects + noise, wave=np.sin(2 * x) + noise / 3,
        student_t=eta + rng.standard_t(4, rows),
        bernoulli=1 * (latent > 0), grouped_event=1 * (latent + effects > 0),
        binomial=rng.binomial(20, expit(eta)), poisson=rng.poisson(mean),
        negative_binomial=counts, zero_inflated_negative_binomial=kept * counts,
        gamma=rng.gamma(3, mean / 3), hurdle_lognormal=kept * mean * np.exp(noise / 2),
        beta=rng.beta(8 * expit(eta), 8 * expit(-eta)),
        ordinal=np.digitize(latent, [-1.5, -0.5, 0.5, 1.5]),
        categorical=np.array(list("pqrs"))[np.digitize(latent, [-1, 0, 1])],
        series=np.cumsum(w) / 3 + 2 * np.sin(2 * np.pi * times / 7) + noise,
    )  # fmt: skip


def words(table: pd.DataFrame) -> np.ndarray:
    """Simulate a document of 20 words for each row, mostly on the topic of its state."""
    rng = np.random.default_rng(0)
    return rng.multinomial(20, rng.dirichlet(np.full(100, 0.1), 3)[table.state])


def glm(family: str, peer: Any = None, only: tuple[str, ...] | None = ANSWERS) -> Case:
    """Describe the regression of the column that is named after a family."""
    formula, options = f"{family} ~ {FORMULA}", {"trials": "trials"} if family == "binomial" else {}
    return Case(
        partial(bm.glm.fit, formula, family=family, **options, **QUIET),
        peer=peer and (lambda table: peer(formula, table).fit(disp=False)),
        only=only,
    )


def of_column(entry: Callable[..., Any], columns: Any, peer: Any = None, **options: Any) -> Case:
    """Describe an entry that takes one column, or a list of them."""
    return Case(
        lambda table: entry(table[columns], **options, **QUIET),
        lambda table: (table[columns].to_numpy(),),
        peer and (lambda table: peer.fit(table[columns])),
    )


def estimator(ours: Any, peer: Any, columns: list[str], response: str | None = None) -> Case:
    """Describe a scikit-learn estimator, with each of its methods that takes rows."""

    def fit(model: Any, table: pd.DataFrame) -> Any:
        return model.fit(table[columns], table[response] if response else None)

    names = ("predict", "predict_proba", "transform", "score_samples")
    inputs = dict.fromkeys(names, lambda table: (table[columns],))
    return Case(partial(fit, ours), peer=partial(fit, peer), only=names, arguments=inputs)


def lazily(entry: Callable[..., Any], formula: str) -> Case:
    """Describe a regression on a lazy table."""
    return Case(
        lambda table: entry(formula, pl.from_pandas(table).lazy(), **QUIET),
        only=("predict", "expected", "evidence", "test", "to_html"),
        arguments=dict.fromkeys(("predict", "expected"), lambda table: (table,)),
    )


CASES = {
    "`linear`": Case(
        partial(bm.linear.fit, f"normal ~ {FORMULA}", **QUIET),
        peer=lambda table: smf.ols(f"normal ~ {FORMULA}", table).fit(),
    ),
    "`linear`, arrays": Case(
        lambda table: bm.linear.fit(table[NUMBERS].to_numpy(), table.normal.to_numpy(), **QUIET),
        only=("predict", "evidence"),
    ),
    "`linear`, lazy table": lazily(bm.linear.fit, f"normal ~ {FORMULA}"),
    "`linear`, `log(y)`": Case(
        partial(bm.linear.fit, f"log(gamma) ~ {FORMULA}", **QUIET), only=("to_html",)
    ),
    "`linear`, groups": Case(partial(bm.linear.fit, "grouped ~ x + z + (1 | g)", **QUIET)),
    "`linear`, `s(x)`": Case(partial(bm.linear.fit, "wave ~ s(x)", **QUIET), only=ANSWERS),
    "`linear.select`": Case(partial(bm.linear.select, f"normal ~ {FORMULA} + w", **QUIET)),
    "`curve`": Case(
        lambda table: bm.curve.fit(table.x, table.wave, **QUIET),
        lambda table: (table.x, table.wave),
    ),
    "`glm`, bernoulli": glm("bernoulli", smf.logit, only=None),
    "`glm`, arrays": Case(
        lambda table: bm.glm.fit(table[NUMBERS].to_numpy(), table.bernoulli.to_numpy(), **QUIET),
        only=("predict", "evidence"),
    ),
    "`glm`, lazy table": lazily(bm.glm.fit, f"bernoulli ~ {FORMULA}"),
    "`glm`, groups": Case(
        partial(bm.glm.fit, "grouped_event ~ x + z + (1 | g)", **QUIET), only=(*ANSWERS, "to_html")
    ),
    "`glm`, binomial": glm("binomial"),
    "`glm`, poisson": glm("poisson", smf.poisson),
    "`glm`, negative binomial": glm(
        "negative_binomial", smf.negativebinomial, (*ANSWERS, "residuals", "loo", "to_html")
    ),
    "`glm`, zero-inflated": glm("zero_inflated_negative_binomial"),
    "`glm`, hurdle": glm("hurdle_lognormal"),
    "`glm`, student_t": glm("student_t"),
    "`glm`, gamma": glm("gamma"),
    "`glm`, beta": glm("beta"),
    "`glm`, ordinal": glm("ordinal", only=(*ANSWERS, "expected", "plot", "r2", "to_html")),
    "`glm`, categorical": glm("categorical", only=(*ANSWERS, "loo", "to_html")),
    "`beta_bernoulli`": of_column(bm.beta_bernoulli.fit, "bernoulli"),
    "`gamma_poisson`": of_column(bm.gamma_poisson.fit, "poisson"),
    "`gamma_exponential`": of_column(bm.gamma_exponential.fit, "gamma"),
    "`dirichlet_categorical`": of_column(bm.dirichlet_categorical.fit, "categorical"),
    "`hypotheses.ttest`": Case(
        lambda table: bm.hypotheses.ttest(table.x, table.normal, **QUIET),
        only=("evidence", "to_html"),
    ),
    "`hypotheses.contingency`": Case(
        lambda table: bm.hypotheses.contingency(pd.crosstab(table.arm, table.categorical), **QUIET),
        only=("evidence", "to_html"),
    ),
    "`normal`": of_column(bm.normal.fit, MEASURES),
    "`pca`, k = 2": of_column(bm.pca.fit, MEASURES, decomposition.PCA(2), k=2),
    "`factor`, k = 2": of_column(bm.factor.fit, MEASURES, decomposition.FactorAnalysis(2), k=2),
    "`gmm`, k = 3": of_column(bm.gmm.fit, MEASURES, mixture.GaussianMixture(3), k=3),
    "`hmm`, k = 3": of_column(bm.hmm.fit, "m0", k=3),
    "`lda`, k = 3": Case(
        lambda table: bm.lda.fit(words(table), 3, **QUIET),
        lambda table: (words(table),),
        arguments={"perplexity": lambda table: (words(table[:100]),)},
    ),
    "`kalman`, weekly cycle": Case(
        lambda table: bm.kalman.fit(table.series.to_numpy(), seasonal=7, **QUIET),
        lambda table: (table.series.to_numpy(),),
        lambda table: sm.tsa.UnobservedComponents(table.series, "llevel", seasonal=7).fit(
            disp=False
        ),
    ),
    "`kalman.auto`": Case(
        lambda table: bm.kalman.auto(table.series.to_numpy(), 7, **QUIET), only=("forecast",)
    ),
    "`Regressor`": estimator(
        estimators.Regressor(), linear_model.BayesianRidge(), NUMBERS, "normal"
    ),
    "`Classifier`": estimator(
        estimators.Classifier(), linear_model.LogisticRegression(), NUMBERS, "categorical"
    ),
    "`Mixture`": estimator(estimators.Mixture(3), mixture.GaussianMixture(3), MEASURES),
    "`Factors`": estimator(estimators.Factors(2), decomposition.FactorAnalysis(2), MEASURES),
}


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    """Return a call's CPU seconds and its result, or infinity and None if it reached the cap.

    The cap presses Ctrl-C, which is the one interruption that every compiled kernel survives.
    """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGPROF, lambda *_: signal.raise_signal(signal.SIGINT))
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, CAP_SECONDS)
    try:
        result = call()
        return time.process_time() - start, result
    except KeyboardInterrupt:
        if signal.getitimer(signal.ITIMER_PROF)[0]:  # the user's own
            raise
        return np.inf, None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def calls(
    case: Case, fit: Any, table: pd.DataFrame, later: pd.DataFrame, folder: Path
) -> dict[str, Callable[[], Any]]:
    """Find the fit's public methods that can be called, each with its arguments."""
    arguments = {
        "band": (np.linspace(-2, 2, 100),),
        "effects": ("x",),
        "forecast": (12,),
        "kfold": (2,),
        "means": ("x",),
        "save": (folder / "fit.nc",),
        "to_html": (folder / "fit.html",),
    }
    arguments |= {name: given(table) for name, given in case.arguments.items()}
    if case.only is None:
        arguments |= dict.fromkeys(("log_predictive", "update"), case.new(later))
        arguments["interval"] = (next(iter(fit.point())),)
    found = {}
    for name, method in inspect.getmembers(type(fit), inspect.isfunction):
        is_wanted = name in case.only if case.only else not name.startswith("_")
        if is_wanted and (name not in REFITTING or len(table) <= SIZES[0]):
            try:
                inspect.signature(method).bind(fit, *arguments.get(name, ()))
            except TypeError:  # it takes something of the user's own, such as a loss
                continue
            found[name] = partial(finished, partial(method, fit, *arguments.get(name, ())))
    return found


def finished(call: Callable[[], Any]) -> None:
    """Make a call, and do the work that its result puts off until it is read."""
    result = call()
    if isinstance(result, Prediction):
        result.to_frame()
    elif isinstance(result, Figure):
        result.draw_without_rendering()


def measured(case: Case, rows: int, skipped: set[str]) -> dict[str, float]:
    """Time the fit and its calls, each without the scores that earlier ones left. Refusals are left out."""
    whole, seconds = simulated(rows + LATER_ROWS), dict.fromkeys(skipped, np.inf)
    table, later = whole[:rows], whole[rows:]
    if "fit" in skipped:
        return {"fit": np.inf}
    seconds["fit"], fit = timed(partial(case.fit, table))
    if fit is None:
        return {"fit": np.inf}
    scores = getattr(fit, "cache", {})
    at_first = dict(scores)
    with tempfile.TemporaryDirectory() as folder:
        for name, call in calls(case, fit, table, later, Path(folder)).items():
            if name in skipped:
                continue
            try:
                seconds[name] = timed(call)[0]
            except bm.BayesModelsError:
                continue
            for key in scores.keys() - at_first.keys():
                del scores[key]
    return seconds


def written(seconds: float) -> str:
    return f"over {CAP_SECONDS:g}" if np.isinf(seconds) else f"{seconds:.2f}"


def slowest(seconds: Mapping[str, float]) -> str:
    """Name the slow calls after the fit, with their times."""
    ranked = sorted(seconds.keys() - {"fit"}, key=lambda name: (-seconds[name], name))
    shown = [name for name in ranked if seconds[name] > SHOWN_SECONDS] or ranked[:1]
    return ", ".join(f"`{name}` {written(seconds[name])}" for name in shown)


def row(name: str, case: Case) -> dict[str, str]:
    """Measure one case at both sizes. What is capped at the smaller is not tried at the larger."""
    case.fit(simulated(WARM_UP_ROWS))
    small = measured(case, SIZES[0], set())
    capped = {
        call for call, seconds in small.items() if np.isinf(seconds) and call not in REFITTING
    }
    large = measured(case, SIZES[1], capped)
    for rows, seconds in zip(SIZES, (small, large), strict=True):
        print(
            name, rows, *(f"{call}={written(taken)}" for call, taken in seconds.items()), flush=True
        )
    return {
        "case": name,
        "fit, 1,000 rows": written(small["fit"]),
        "10,000": written(large["fit"]),
        "peer, 10,000": written(timed(partial(case.peer, simulated(SIZES[1])))[0])
        if case.peer
        else "",
        "calls": str(len(small) - 1),
        "slowest calls, 1,000 rows": slowest(small),
        "10,000 rows": slowest(large),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, case in CASES.items():
        if any(word in name for word in sys.argv[1:] or [""]):
            rewrite_section("performance.md", "calls", markdown([row(name, case)]), partial=True)
