"""A regression's answer in words: how far the mean response moves with each input."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from bayesmodels.catalogue.regression.changes import Change, chance_of_zero, changes
from bayesmodels.catalogue.regression.effects import Averages, MeanResponse
from bayesmodels.catalogue.regression.terms import partners
from bayesmodels.core.arrays import Draws
from bayesmodels.data.rows import RegressionData
from bayesmodels.reports.findings import Finding, Span, joined, span_grid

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
    found, splits = list[Change](), {name: _splits(data, name) for name in names}
    for name in names:
        own = changes(models := averages(name, None))
        for by in splits[name]:  # opposite effects in its groups may cancel out
            if not any(each.clear for each in own):
                apart = changes(averages(name, by))
                own = apart if any(each.clear for each in apart) else own
        found += own
    if not found:
        return None
    found.sort(key=lambda change: change.clarity, reverse=True)
    response, first = models[0].response, found[0].name
    spans = {
        f"{c.name} {c.step}" + f": {outcome(response, c.category)}" * bool(data.levels): c.span
        for c in found
    }
    column = "Change" if data.levels else f"Change in the {outcome(response)}"
    few = [by for by in splits[first] if data.held_inputs[by].nunique() <= MOST_LINES]
    band = ", with its 95% interval" * bool(found[0].span.ends())
    caption = f"The expected {response.name}{_held(data)} along {first}{band}."
    return Finding(
        f"What goes with {response.name}?",
        _sentence(found, response, models[0].draws),
        span_grid("Where", column, spans, _story(data, found), "+"),
        {caption: partial(plot, first, few[0] if few else None)},
    )


def overall(response: MeanResponse, draws: Draws) -> Finding:
    """For a model with no inputs."""
    data = response.problem.data
    means = response.at(draws, data.take(slice(1)))[:, 0]
    top = int(means.mean(axis=0).argmax())
    span = Span.of(means[:, top])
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
    kinds = [kind for kind in ("exposure", "offset") if kind in data.sources]
    return f" for the same {joined(data.sources[kind] or kind for kind in kinds)}" * bool(kinds)


def _splits(data: RegressionData, name: str) -> list[str]:
    """The inputs that it interacts with, and that part the rows into a few groups."""
    inputs = data.held_inputs
    return [
        other
        for other in partners(data, name)
        if inputs[other].dtype != "category" or inputs[other].nunique() <= MOST_LINES
    ]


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
    if not first.clear:
        return _nothing_clear(names, response, draws)
    _, *others = clear = list(dict.fromkeys(change.name for change in found if change.clear))
    links = "is a clear link" if len(others) == 1 else "are clear links"
    unclear = [name for name in names if name not in clear]
    rest = f" With the rest allowed for, no link is clear for {joined(unclear)}." * bool(unclear)
    return lead + f" There {links} with {joined(others)} too." * bool(others) + rest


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


def _story(data: RegressionData, found: Sequence[Change]) -> str:
    names, inputs = list(dict.fromkeys(change.name for change in found)), data.held_inputs
    pairs = dict.fromkeys(" with ".join(sorted([a, b])) for a in names for b in partners(data, a))
    held = ", with the other inputs as they were" * (len(names) > 1)
    sentences = (
        (True, f"Each change is the average over the fitted rows{held}."),
        (any(each.span.clear for each in found), BOLD),
        (any(inputs[n].dtype == "category" and inputs[n].nunique() > 2 for n in names), LEVELS),
        (bool(pairs), f"Some effects vary with another input: {'; '.join(pairs)}."),
        (True, CAUSE),
    )
    return " ".join(text for applies, text in sentences if applies)
