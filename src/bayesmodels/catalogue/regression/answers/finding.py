"""A regression's answer in words: how far the mean response moves with each input."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from bayesmodels.catalogue.regression.answers.averages import Averages
from bayesmodels.catalogue.regression.answers.changes import Change, chance_of_zero, changes
from bayesmodels.catalogue.regression.answers.interactions import clearly_interact
from bayesmodels.catalogue.regression.answers.mean_response import MeanResponse
from bayesmodels.catalogue.regression.answers.terms import partners
from bayesmodels.core.arrays import Draws
from bayesmodels.data.rows import RegressionData
from bayesmodels.reports.findings import (
    IS_BORDERLINE,
    Clarity,
    Finding,
    Span,
    joined,
    other_links,
    span_grid,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_INPUTS, MOST_LINES = 40, 6
BOLD = "Bold marks those whose interval leaves out zero."
LEVELS = (
    "Among several levels, two may differ by chance, so the summary judges them all at once. Of "
    "more than four, the two furthest apart are shown."
)
CAUSE = "These are associations: they show cause only for an input that was assigned at random."


def finding(
    data: RegressionData,
    names: Sequence[str],
    averages: Callable[[str, str | None], list[Averages]],
    plot: Callable[[str, str | None], "Figure"],
) -> Finding | None:
    """Both take a name and `by`. `averages` are for each plausible model."""
    found, varying = list[Change](), list[tuple[str, str]]()
    for name in names:
        average = changes(models := averages(name, None))
        response, draws = models[0].response, models[0].draws
        moderators = [by for by in partners(data, name) if clearly_interact(data, draws, name, by)]
        varying += [(name, by) for by in moderators if (by, name) not in varying]
        for by in _splitting(data, moderators):  # opposite effects in its groups may cancel out
            if not _any_clear(average) and _any_clear(apart := changes(averages(name, by))):
                average = apart
        found += average
    if not found:
        return None
    found.sort(key=lambda change: change.prominence, reverse=True)
    first = found[0].name
    spans = {
        f"{c.name} {c.step}" + f": {outcome(response, c.category)}" * bool(data.levels): c.span
        for c in found
    }
    column = "Change" if data.levels else f"Change in the {outcome(response)}"
    few = [by for by in partners(data, first) if data.held_inputs[by].nunique() <= MOST_LINES]
    band = ", with its 95% interval" * bool(found[0].span.ends())
    caption = f"The expected {response.name}{_held(data)} along {first}{band}."
    return Finding(
        f"What goes with {response.name}?",
        _sentence(found, response, draws),
        span_grid("Where", column, spans, _story(data, found, varying), "+"),
        {caption: partial(plot, first, few[0] if few else None)},
    )


def overall(response: MeanResponse, draws: Draws) -> Finding:
    """For a model with no inputs."""
    data = response.problem.data
    means = response.at(draws, data.take(slice(1)))[:, 0]
    top = int(means.mean(axis=0).argmax())
    span = Span.of(response.summarised(means[:, top]))
    shown = span.percent if data.levels or data.coding is not None else span
    return Finding(f"A model of {response.name}", f"The {outcome(response, top)} is {shown}.")


def outcome(response: MeanResponse, category: int = 0) -> str:
    """What is averaged, as words that follow "the"."""
    data = response.problem.data
    if data.levels:
        return f"chance that {response.name} is {data.levels[category]}"
    if data.coding is not None:
        success = "1 (yes)" if data.coding.success is None else data.coding.success
        return f"chance that {response.name} is {success}{_held(data)}"
    return f"{'average' if data.trials is None else 'chance of'} {response.name}{_held(data)}"


def _held(data: RegressionData) -> str:
    """The exposure and offset, unless they are inputs too, and so change with those."""
    kinds = [kind for kind in ("exposure", "offset") if kind in data.sources]
    kinds = [kind for kind in kinds if data.sources[kind] not in data.input_names]
    return f" for the same {joined(data.sources[kind] or kind for kind in kinds)}" * bool(kinds)


def _splitting(data: RegressionData, names: Sequence[str]) -> list[str]:
    """Those of these inputs that part the rows into a few groups. A number is cut at its quartiles."""
    inputs = data.held_inputs
    return [n for n in names if inputs[n].dtype != "category" or inputs[n].nunique() <= MOST_LINES]


def _any_clear(found: Sequence[Change]) -> bool:
    return any(change.verdict == "clear" for change in found)


def _sentence(found: Sequence[Change], response: MeanResponse, draws: Draws) -> str:
    first, names = found[0], list(dict.fromkeys(change.name for change in found))
    what, size = outcome(response, first.category), first.span.size
    shape = f"Along {first.name}, the {what} both rises and falls. " * first.turns
    ends = f" (95% interval {size._replace(unit='').ends()})" * bool(size.ends())
    direction = "higher" if first.span.middle > 0 else "lower"
    change = f"{size.text(size.middle)} {direction}{ends}"
    lead = f"{shape}Where {first.name} {first.step}, the {what} is {change}."
    if not ends:
        return f"{lead} This is a point estimate, with no measure of its uncertainty."
    if first.verdict == "unclear":
        return _nothing_clear(names, response, draws)
    others: dict[str, Clarity] = {}
    for row in found:  # an input is judged by its clearest change, which comes first
        others.setdefault(row.name, row.verdict)
    hedge = IS_BORDERLINE if others.pop(first.name) == "borderline" else ""
    return " ".join(filter(None, (lead, hedge, other_links(others))))


def _nothing_clear(names: Sequence[str], response: MeanResponse, draws: Draws) -> str:
    problem = response.problem
    slopes = [i for i, term in enumerate(problem.terms) if not term.endswith("Intercept")]
    if problem.data.has_intercept and chance_of_zero(draws["coef"][:, slopes]) < 0.001:
        return (
            f"Taken together, the terms are clearly linked with {response.name}, but no single "
            "change in the table is. The inputs may be too alike to tell apart, or act only jointly."
        )
    subject = f"{names[0]} has no" if len(names) == 1 else "No input has a"
    return (
        f"{subject} clear link with {response.name}: the table shows how large a change the data "
        "still allow, either way."
    )


def _story(
    data: RegressionData, found: Sequence[Change], varying: Sequence[tuple[str, str]]
) -> str:
    """How to read the table. `varying` has the pairs of inputs that clearly interact."""
    names, inputs = list(dict.fromkeys(change.name for change in found)), data.held_inputs
    allowed = dict.fromkeys(
        " and ".join(sorted([a, b]))
        for a in names
        for b in partners(data, a)
        if (a, b) not in varying and (b, a) not in varying
    )
    held = ", with the other inputs as they were" * (len(names) > 1)
    sentences = (
        (True, f"Each change is the average over the fitted rows{held}."),
        (any(each.span.clear for each in found), BOLD),
        (any(inputs[n].dtype == "category" and inputs[n].nunique() > 2 for n in names), LEVELS),
        *((True, f"The effect of {a} varies with {b}.") for a, b in varying[:MOST_LINES]),
        (
            bool(allowed),
            f"The model allows for an interaction of {'; '.join(allowed)}, but the data do not "
            "clearly show one.",
        ),
        (True, CAUSE),
    )
    return " ".join(text for applies, text in sentences if applies)
