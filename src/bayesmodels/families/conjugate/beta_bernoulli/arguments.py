"""From the arguments of `beta_bernoulli.fit` to a checked problem."""

import pandas as pd

from bayesmodels.data.streams.census import may_be_text, miniatures
from bayesmodels.data.streams.partitions import Partitions, partitions_of
from bayesmodels.data.tables.labels import BinaryCoding, as_labels, binary_coding, with_levels
from bayesmodels.errors import DataError
from bayesmodels.families.conjugate.beta_bernoulli.grouped import GroupedProblem
from bayesmodels.families.conjugate.beta_bernoulli.prior import beta_prior, grouped_prior
from bayesmodels.families.conjugate.beta_bernoulli.single import (
    UNIFORM,
    BernoulliProblem,
    read_successes,
)
from bayesmodels.families.conjugate.outcomes import Outcomes
from bayesmodels.families.conjugate.reading import RawOutcomes, read_columns, with_spellings_noted
from bayesmodels.families.conjugate.streamed import stream_outcomes
from bayesmodels.priors import Beta
from bayesmodels.priors.named import Hyper, require_hyper


def bernoulli_problem(
    y: object, trials: object, groups: object, prior: object, success: object, hyper: Hyper
) -> BernoulliProblem:
    """Check the arguments, and bind the model of one chance, or of one for each group, to them."""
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
        data, coding = _read_streamed(parts, success)
    else:
        data, coding = _read_held(read_columns(y=y, trials=trials, groups=groups), success)
    if isinstance(stated, Beta):
        if groups is None:
            stated.require_shape((), "p")
            return BernoulliProblem(data, stated, coding)
        stated = stated.matched(data.levels)
    return GroupedProblem(data, stated, coding, hyper)


def _read_held(columns: dict[str, pd.Series], success: object) -> tuple[Outcomes, BinaryCoding]:
    """Return the complete rows, and which of their labels is the success."""
    coding = BinaryCoding() if "trials" in columns else binary_coding(columns["y"], success)
    groups = as_labels(columns["groups"], stated=True) if "groups" in columns else None
    rows = read_successes(columns, coding, groups).complete()
    return with_spellings_noted(rows, columns.values()), coding


def _read_streamed(parts: Partitions, success: object) -> tuple[Outcomes, BinaryCoding]:
    """Return the totals of lazy columns. If any holds labels, a first pass finds them all."""
    is_text = "y" in parts.layout and may_be_text(parts.layout["y"].frame.iloc[:, 0])
    has_labels = {
        "y": parts.arguments["trials"] is None and (is_text or success is not None),
        "groups": parts.arguments["groups"] is not None,
    }
    seen = miniatures(parts, [name for name in has_labels if has_labels[name]])
    coding = binary_coding(seen["y"], success) if has_labels["y"] else BinaryCoding()
    levels = None
    if has_labels["groups"]:
        levels = tuple(as_labels(seen["groups"], stated=True).cat.categories)

    def read_partition(columns: dict[str, pd.Series]) -> RawOutcomes:
        groups = None if levels is None else with_levels(columns["groups"], levels)
        return read_successes(columns, coding, groups)

    totals = stream_outcomes(UNIFORM, read_partition, parts)
    return with_spellings_noted(totals, seen.values()), coding
