"""A regression's answer in words: how far the mean response moves with each input."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from bayesmodels.core.arrays import Draws
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.families.regression.answers.averages import Averages
from bayesmodels.families.regression.answers.changes import MeanChange, chance_of_zero, changes
from bayesmodels.families.regression.answers.interactions import (
    DECISIVE,
    clearly_interact,
    interaction_contrasts,
)
from bayesmodels.families.regression.answers.mean_response import MeanResponse
from bayesmodels.families.regression.answers.terms import partners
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

type Pictures = Mapping[str, Callable[[], "Figure"]]
"""The function that draws each picture, by its caption."""

MOST_INPUTS = 40
"""A model with more inputs is reported by its coefficients, since each input costs an average."""
MOST_LINES = 6
"""The most groups that a picture or a split of an effect shows, and the most interactions named."""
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
    pictures: Callable[[str, str | None], Pictures],
) -> Finding | None:
    """Return the sentence, table and picture of these inputs' effects, or None if they have none.

    `averages` and `pictures` each take an input's name, and a column to group by or None.
    """
    reported: list[MeanChange] = []
    interactions: dict[tuple[str, str], bool] = {}
    for name in names:
        models = averages(name, None)
        response, draws = models[0].response, models[0].draws
        is_clear = _interactions(data, draws, name)
        interactions |= {
            (name, by): is_clear[by] for by in is_clear if (by, name) not in interactions
        }
        effects = changes(models)
        # Opposite effects in the groups of another input may cancel out in the average.
        for by in _splitting(data, [by for by in is_clear if is_clear[by]]):
            if not _any_clear(effects) and _any_clear(by_group := changes(averages(name, by))):
                effects = by_group
        reported += effects
    if not reported:
        return None
    reported.sort(key=lambda change: change.prominence, reverse=True)
    spans = {_row_label(change, response): change.span for change in reported}
    column = "Change" if data.levels else f"Change in the {outcome(response)}"
    leading = reported[0].name
    lines_by = next(
        (by for by in partners(data, leading) if data.held_inputs[by].nunique() <= MOST_LINES), None
    )
    return Finding(
        f"What goes with {response.name}?",
        _sentence(reported, response, draws),
        span_grid("Where", column, spans, _story(data, reported, interactions), "+"),
        pictures(leading, lines_by),
    )


def picture_caption(response: MeanResponse, name: str, has_band: bool) -> str:
    """Write the caption of the picture of the mean response along an input."""
    band = ", with its 95% interval" if has_band else ""
    return f"The expected {response.name}{_qualifier(response)} along {name}{band}."


def overall(response: MeanResponse, draws: Draws) -> Finding:
    """Return the finding of a model with no inputs: its mean, or its likeliest category's chance."""
    data = response.problem.data
    means = response.at(draws, data.take(slice(1)))[:, 0]
    top = int(means.mean(axis=0).argmax())
    span = Span.of(response.summarised(means[:, top]))
    shown = span.percent if data.levels or data.coding is not None else span
    return Finding(f"A model of {response.name}", f"The {outcome(response, top)} is {shown}.")


def outcome(response: MeanResponse, category: int = 0) -> str:
    """Name what is averaged, in words that follow "the", such as "chance that y is 1"."""
    data = response.problem.data
    if data.levels:
        return f"chance that {response.name} is {data.levels[category]}"
    if data.coding is not None:
        success = "1 (yes)" if data.coding.success is None else data.coding.success
        return f"chance that {response.name} is {success}{_for_the_same_exposure(data)}"
    quantity = "average" if data.trials is None else "chance of"
    return f"{quantity} {response.name}{_qualifier(response)}"


def _qualifier(response: MeanResponse) -> str:
    """Write what must follow the response's name, for its average to be understood."""
    return response.problem.response.mean_qualifier + _for_the_same_exposure(response.problem.data)


def _for_the_same_exposure(data: RegressionData) -> str:
    """Write " for the same hours" or the like, for an exposure or offset that is not an input too."""
    kinds = [kind for kind in ("exposure", "offset") if kind in data.sources]
    kinds = [kind for kind in kinds if data.sources[kind] not in data.input_names]
    names = [data.sources[kind] or kind for kind in kinds]
    return f" for the same {joined(names)}" if names else ""


def _splitting(data: RegressionData, names: Sequence[str]) -> list[str]:
    """Keep the inputs that part the rows into a few groups, as a number does at its quartiles."""
    inputs = data.held_inputs
    return [
        name
        for name in names
        if inputs[name].dtype != "category" or inputs[name].nunique() <= MOST_LINES
    ]


def _any_clear(reported: Sequence[MeanChange]) -> bool:
    return any(change.verdict == "clear" for change in reported)


def _sentence(reported: Sequence[MeanChange], response: MeanResponse, draws: Draws) -> str:
    """Write the answer: the first of the sorted changes in full, and a verdict on the other inputs."""
    first, names = reported[0], list(dict.fromkeys(change.name for change in reported))
    what, size = outcome(response, first.category), first.span.size
    shape = f"Along {first.name}, the {what} both rises and falls. " if first.turns else ""
    ends = f" (95% interval {size._replace(unit='').ends()})" if size.ends() else ""
    direction = "higher" if first.span.middle > 0 else "lower"
    change = f"{size.text(size.middle)} {direction}{ends}"
    lead = f"{shape}Where {first.name} {first.step}, the {what} is {change}."
    if not ends:
        return f"{lead} This is a point estimate, with no measure of its uncertainty."
    if first.verdict == "unclear":
        return _nothing_clear(names, response, draws)
    others: dict[str, Clarity] = {}
    for other in reported:  # an input is judged by its clearest change, which comes first
        others.setdefault(other.name, other.verdict)
    hedge = IS_BORDERLINE if others.pop(first.name) == "borderline" else ""
    return " ".join(filter(None, (lead, hedge, other_links(others))))


def _nothing_clear(names: Sequence[str], response: MeanResponse, draws: Draws) -> str:
    """Write the answer when no single change is clear, though the terms together may be."""
    problem = response.problem
    slopes = [i for i, term in enumerate(problem.terms) if not term.endswith("Intercept")]
    if problem.data.has_intercept and chance_of_zero(draws["coef"][:, slopes]) < DECISIVE:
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
    data: RegressionData,
    reported: Sequence[MeanChange],
    interactions: Mapping[tuple[str, str], bool],
) -> str:
    """Write how to read the table.

    `interactions` has each pair of inputs that the model lets interact, and whether they clearly do.
    """
    names, inputs = list(dict.fromkeys(change.name for change in reported)), data.held_inputs
    shown = [pair for pair, is_clear in interactions.items() if is_clear]
    unshown = [" and ".join(sorted(pair)) for pair in interactions if pair not in shown]
    others = ", with the other inputs as they were" if len(names) > 1 else ""
    sentences = [f"Each change is the average over the fitted rows{others}."]
    if any(change.span.clear for change in reported):
        sentences.append(BOLD)
    if any(inputs[name].dtype == "category" and inputs[name].nunique() > 2 for name in names):
        sentences.append(LEVELS)
    sentences += [f"The effect of {name} varies with {by}." for name, by in shown[:MOST_LINES]]
    if unshown:
        sentences.append(
            f"The model allows for an interaction of {'; '.join(unshown)}, but the data do not "
            "clearly show one."
        )
    return " ".join([*sentences, CAUSE])


def _interactions(data: RegressionData, draws: Draws, name: str) -> dict[str, bool]:
    """Map each input that the model lets interact with `name` to whether it clearly does."""
    return {
        by: clearly_interact(contrasts, draws)
        for by in partners(data, name)
        if len(contrasts := interaction_contrasts(data, name, by))
    }


def _row_label(change: MeanChange, response: MeanResponse) -> str:
    """Write a change's label in the table, with the category that moves if there are several."""
    label = f"{change.name} {change.step}"
    return (
        f"{label}: {outcome(response, change.category)}" if response.problem.data.levels else label
    )
