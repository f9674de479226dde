"""A chance of success, from yes-or-no outcomes or from counts out of trials."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesmodels.catalogue.beta_bernoulli import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.catalogue.beta_bernoulli.grouped import GroupedProblem, grouped_prior
from bayesmodels.catalogue.beta_bernoulli.result import BernoulliFit
from bayesmodels.catalogue.beta_bernoulli.single import (
    UNIFORM,
    BernoulliProblem,
    beta_prior,
    read_successes,
)
from bayesmodels.catalogue.conjugate.outcomes import (
    Entries,
    Outcomes,
    read_columns,
    with_spellings_noted,
)
from bayesmodels.catalogue.conjugate.streamed import stream_outcomes
from bayesmodels.data.census import may_be_text, miniatures
from bayesmodels.data.labels import BinaryCoding, as_labels, binary_coding, with_levels
from bayesmodels.data.lazy import collected_together
from bayesmodels.data.partitions import Partitions, partitions_of
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError
from bayesmodels.priors import Beta
from bayesmodels.priors.named import Hyper, require_hyper
from bayesmodels.results.entry import build_model, entry, fit_problem

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build", "fit"]


@entry
def fit(
    y: Any,
    trials: Any = None,
    groups: Any = None,
    prior: Any = None,
    *,
    success: Any = None,
    hyper: Hyper = "integrate",
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> BernoulliFit:
    """Fit a chance of success, `p`, or one for each group.

    Parameters
    ----------
    y
        Outcomes as 0 and 1, booleans or two labels; or, with `trials`, counts of successes. Rows
        with missing values are left out, with a warning.
    trials
        What the counts are out of: one number, or one for each row.
    groups
        A label for each row. The groups' chances share a Beta prior that is learned from them
        all, with the variables `population_mean` and `concentration`.
    prior
        None for the default; `priors.Beta`; or "flat", "jeffreys" or "reference". With groups,
        these fix the Beta prior, so that nothing is pooled; its arguments may be Series or
        mappings by group. To learn it, give a mapping such as
        `{"population_mean": Beta(2, 38), "concentration": LogNormal(5, 1)}`; a number there is
        fixed.
    success
        The label that counts as a success. The summary names the one in use.
    hyper
        What to do with the learned Beta prior: "integrate" over it, or fix it where the evidence
        ("ml2") or its posterior ("map2") is highest.
    method
        "auto" is exact.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.

    Returns
    -------
    BernoulliFit

    Examples
    --------
    >>> bm.beta_bernoulli.fit([1, 0, 1, 1]).distribution.args
    (4.0, 2.0)
    >>> fit = bm.beta_bernoulli.fit([120, 150], trials=[2400, 2350], groups=["A", "B"])
    >>> fit.point()["p"].round(2).tolist()
    [0.05, 0.06]
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    problem = _problem(y, trials, groups, prior, success, hyper)
    return fit_problem(BernoulliFit, problem, method, sampling)


@entry
def build(
    y: Any,
    trials: Any = None,
    groups: Any = None,
    prior: Any = None,
    *,
    success: Any = None,
    hyper: Hyper = "integrate",
) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments.

    Parameters
    ----------
    y, trials, groups, prior, success, hyper
        As in `fit`.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> bm.beta_bernoulli.build([3, 5], trials=10, groups=["A", "B"]).free_RVs
    [population_mean, concentration, p]
    """
    y, trials, groups = collected_together(y=y, trials=trials, groups=groups).values()
    return build_model(_problem(y, trials, groups, prior, success, hyper))


def _problem(
    y: Any, trials: Any, groups: Any, prior: Any, success: Any, hyper: Hyper
) -> BernoulliProblem:
    require_hyper(hyper)
    stated = beta_prior(prior) if groups is None else grouped_prior(prior)
    if hyper != "integrate" and isinstance(stated, Beta):
        raise DataError(
            f"hyper={hyper!r} tunes the prior that groups share, and here there is none to learn. "
            "Give groups=, and leave the prior at its default."
        )
    if trials is not None and success is not None:
        raise DataError("With trials, y counts the successes. Leave out success= or trials=.")
    if parts := partitions_of(y=y, trials=trials, groups=groups):
        data, coding = _streamed(parts, success)
    else:
        columns = read_columns(y=y, trials=trials, groups=groups)
        coding = binary_coding(columns["y"], success) if trials is None else BinaryCoding()
        labels = None if groups is None else as_labels(columns["groups"], stated=True)
        data = read_successes(columns, coding, labels).complete()
        data = with_spellings_noted(data, columns.values())
    if groups is None:
        stated.require_shape((), "p")
        return BernoulliProblem(data, stated, coding)
    stated = stated.matched(data.levels) if isinstance(stated, Beta) else stated
    return GroupedProblem(data, stated, coding, hyper)


def _streamed(parts: Partitions, success: Any) -> tuple[Outcomes, BinaryCoding]:
    """A first pass finds the labels, if there are any."""
    is_text = "y" in parts.layout and may_be_text(parts.layout["y"].frame.iloc[:, 0])
    coded = parts.arguments["trials"] is None and (is_text or success is not None)
    seen = miniatures(parts, ["y"] * coded + ["groups"] * (parts.arguments["groups"] is not None))
    coding = binary_coding(seen["y"], success) if coded else BinaryCoding()
    levels = (
        tuple(as_labels(seen["groups"], stated=True).cat.categories) if "groups" in seen else None
    )

    def entries(columns: dict[str, pd.Series]) -> Entries:
        labels = None if levels is None else with_levels(columns["groups"], levels)
        return read_successes(columns, coding, labels)

    return with_spellings_noted(stream_outcomes(UNIFORM, entries, parts), seen.values()), coding
