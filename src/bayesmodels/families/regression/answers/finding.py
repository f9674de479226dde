"""A regression's answer in words: how far the mean response moves with each input."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from bayesmodels.core.arrays import Draws
from bayesmodels.core.progress import progress
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.families.regression.answers import experiments, treatments
from bayesmodels.families.regression.answers.averages import Averages
from bayesmodels.families.regression.answers.changes import (
    FEW_LEVELS,
    MeanChange,
    chance_of_zero,
    changes,
)
from bayesmodels.families.regression.answers.interactions import (
    DECISIVE,
    clearly_interact,
    interaction_contrasts,
)
from bayesmodels.families.regression.answers.mean_response import MeanResponse
from bayesmodels.families.regression.answers.questions import offers_choice
from bayesmodels.families.regression.answers.terms import partners
from bayesmodels.reports.findings import (
    IS_BORDERLINE,
    Clarity,
    Finding,
    Span,
    capitalised,
    joined,
    other_links,
    span_grid,
)
from bayesmodels.reports.question import Question
from bayesmodels.reports.report import ReportTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Pictures = Mapping[str, Callable[[], "Figure"]]
"""The function that draws each picture, by its caption."""

MOST_INPUTS = 40
"""A model with more inputs is reported by its coefficients, since each input costs an average."""
MOST_LINES = 6
"""The most groups that a picture or a split of an effect shows, and the most interactions named."""
MOST_TABLES = 3
"""The treatments that get a table of means each."""
BOLD = "Bold marks those whose interval leaves out zero."
LEVELS = "Among several levels, two may differ by chance, so the summary judges them all at once."
MANY_LEVELS = "Of many levels, the two furthest apart are shown."
TWO_VALUES = (
    "A number is usually compared at its quartiles: a typical high value and a typical low one."
)
CAUSE = "These are associations: they show cause only for an input that was assigned at random."


def finding(
    data: RegressionData,
    names: Sequence[str],
    averages: Callable[[str, str | None], list[Averages]],
    pictures: Callable[[str, str | None], Pictures],
    question: Question,
) -> Finding | None:
    """Return the sentence, tables and picture of these inputs' effects, or None if they have none.

    `averages` and `pictures` each take an input's name, and a column to group by or None. The answer
    leads with the question's focus, which must be one of `names`, or else with any treatment.
    """
    averages = cache(averages)
    subjects = (
        treatments.treatments(data, names) if question.focus is None else [str(question.focus)]
    )
    reported, interactions = _effects(data, names, subjects, averages)
    if not reported:
        return None
    in_order = list(reported)
    reported.sort(key=lambda change: (change.name in subjects, change.prominence), reverse=True)
    leading = reported[0].name
    subjects = list(dict.fromkeys(change.name for change in reported if change.name in subjects))
    response, draws = averages(leading, None)[0].response, averages(leading, None)[0].draws
    varies_with = [
        by
        for pair, is_clear in interactions.items()
        if is_clear and leading in pair
        for by in pair
        if by != leading
    ]
    title, recommendation = _title(data, response, subjects), ""
    if offers_choice(data, question) and len(draws["coef"]) > 1 and leading == question.focus:
        choice = experiments.choice(averages(leading, None), outcome(response), question)
        others = [name for name in names if name != leading]
        adjusted = f"This allows for {joined(others)}." if others else ""
        sentence = " ".join(filter(None, (choice.sentence(), _varies(varies_with), adjusted)))
        title, recommendation = (
            f"Which {leading} is best for {response.name}?",
            choice.recommendation,
        )
        overviews = [choice.table, *_means_tables(data, subjects, averages, crossed_only=True)]
        reported = [change for change in reported if change.name != leading or change.among]
    elif subjects and (period := treatments.before_and_after(data, leading)):
        sentence = experiments.difference_in_differences(
            averages(leading, period), outcome(response)
        )
        overviews = _means_tables(data, [leading], averages, crossed_only=True)
    else:
        sentence = _sentence(reported, response, draws, subjects, varies_with)
        overviews = _means_tables(data, subjects, averages)
    if question.focus not in (None, leading):
        sentence = (
            f"In this model, {question.focus} has no bearing on the {outcome(response)}. {sentence}"
        )
    # The table keeps each input's rows together, and in the order of its levels.
    ranked = list(dict.fromkeys(change.name for change in reported))
    rows = sorted(
        (c for c in in_order if c in reported), key=lambda change: ranked.index(change.name)
    )
    spans = {_row_label(change, response): change.span for change in rows}
    column = "Change" if data.levels else f"Change in the {outcome(response)}"
    table = span_grid("Comparison", column, spans, _story(data, reported, interactions), "+")
    if overviews:
        table = replace(
            table, heading="The other comparisons" if recommendation else "The differences"
        )
    return Finding(
        title,
        sentence,
        table if spans else None,
        pictures(*_pictured(data, leading)),
        overviews,
        recommendation,
    )


def _effects(
    data: RegressionData,
    names: Sequence[str],
    subjects: Sequence[str],
    averages: Callable[[str, str | None], list[Averages]],
) -> tuple[list[MeanChange], dict[tuple[str, str], bool]]:
    """Return the changes to report, and whether each pair of inputs that may interact clearly does."""
    reported: list[MeanChange] = []
    interactions: dict[tuple[str, str], bool] = {}
    with progress("Averaging", len(names), False) as advance:
        for name in names:
            models = averages(name, None)
            is_clear = _interactions(data, models[0].draws, name)
            interactions |= {
                (name, by): is_clear[by] for by in is_clear if (by, name) not in interactions
            }
            effects, splits = (
                changes(models),
                _splitting(data, [by for by in is_clear if is_clear[by]]),
            )
            # Opposite effects in the groups of another input may cancel out in the average.
            for by in splits:
                if not _any_clear(effects) and _any_clear(by_group := changes(averages(name, by))):
                    effects = by_group
            if name in subjects and splits and len(effects) == 1 and not effects[0].among:
                effects += changes(averages(name, splits[0]))
            reported += effects
            advance(1)
    return reported, interactions


def _title(data: RegressionData, response: MeanResponse, subjects: Sequence[str]) -> str:
    if not subjects:
        return f"What goes with {response.name}?"
    if treatments.is_factor(data.held_inputs[subjects[0]]):
        return f"Comparing {response.name} by {joined(subjects, 3)}"
    return f"The link between {response.name} and {subjects[0]}"


def _means_tables(
    data: RegressionData,
    subjects: Sequence[str],
    averages: Callable[[str, str | None], list[Averages]],
    crossed_only: bool = False,
) -> list[ReportTable]:
    """Tabulate each subject's means and, if the model crosses the first with a factor, those of the cells."""
    inputs = data.held_inputs
    few = [name for name in subjects if treatments.has_few_values(inputs[name])][:MOST_TABLES]
    if data.levels or not few or len(averages(few[0], None)[0].draws["coef"]) == 1:
        return []
    crossed = [by for by in partners(data, few[0]) if inputs[by].nunique() <= MOST_LINES]
    pairs = [(name, None) for name in few if not crossed_only]
    what = outcome(averages(few[0], None)[0].response)
    return [
        experiments.means_table(averages(*pair), what)
        for pair in (*pairs, *((few[0], by) for by in crossed[:1]))
    ]


def _pictured(data: RegressionData, name: str) -> tuple[str, str | None]:
    """Choose the input along which to draw the effect of `name`, and the one that gets a line a level."""
    inputs, others = data.held_inputs, partners(data, name)
    if lines_by := [by for by in others if inputs[by].nunique() <= MOST_LINES]:
        return name, lines_by[0]
    along = [other for other in others if inputs[other].dtype != "category"]
    if along and inputs[name].nunique() <= MOST_LINES and "event" not in data.response_columns:
        return along[0], name  # as for the arms of a trial over time
    return name, None


def picture_caption(response: MeanResponse, name: str, by: str | None, has_band: bool) -> str:
    """Write the caption of the picture of the mean response along an input."""
    band = ", with its 95% interval" if has_band else ""
    what = "chance of each category" if response.categories else outcome(response)
    return f"The {what} by {joined(filter(None, (name, by)))}{band}."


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
        success = data.coding.success
        event = f"of {response.name}" if success is None else f"that {response.name} is {success}"
        return f"chance {event}{_for_the_same_exposure(data)}"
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


def _sentence(
    reported: Sequence[MeanChange],
    response: MeanResponse,
    draws: Draws,
    subjects: Sequence[str],
    varies_with: Sequence[str],
) -> str:
    """Write the answer: the first of the sorted changes in full, and a verdict on the other inputs.

    If there are `subjects`, which are asked about, the first change is given even if it is not clear.
    """
    first, names = reported[0], list(dict.fromkeys(change.name for change in reported))
    overall = [change for change in reported if change.name == first.name and not change.among]
    first = overall[0] if overall and overall[0].verdict == first.verdict else first
    what = outcome(response, first.category)
    shape = f"Along {first.name}, the {what} both rises and falls. " if first.turns else ""
    lead = f"{shape}{capitalised(first.statement(what))}."
    if not first.span.ends():
        return f"{lead} This is a point estimate, with no measure of its uncertainty."
    if first.verdict == "unclear":
        if not subjects:
            return _nothing_clear(names, response, draws)
        opening = "In the clearest comparison," if len(overall) > 1 else "By the best estimate,"
        chance = ", but among several levels such a gap may be chance" if first.span.clear else ""
        lead = (
            f"The data show no clear link between {response.name} and {' or '.join(subjects)}. {opening} "
            f"{first.statement(what)}{chance}."
        )
    others: dict[str, Clarity] = {}
    for other in reported:  # an input is judged by its clearest change, which comes first
        if other.name == first.name or other.name not in subjects or first.verdict != "unclear":
            others.setdefault(other.name, other.verdict)
    hedge = IS_BORDERLINE if others.pop(first.name) == "borderline" else ""
    varies = "" if first.among else _varies(varies_with)
    return " ".join(filter(None, (lead, hedge, varies, other_links(others, first.verdict))))


def _varies(names: Sequence[str]) -> str:
    return f"That is an average: the effect varies with {joined(names)}." if names else ""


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
    stepped = [inputs[change.name] for change in reported if isinstance(change.step, tuple)]
    if any(column.dtype != "category" and column.nunique() > FEW_LEVELS for column in stepped):
        sentences.append(TWO_VALUES)
    most_levels = max((c.nunique() for c in stepped if c.dtype == "category"), default=0)
    if most_levels > 2:
        sentences.append(LEVELS if most_levels <= FEW_LEVELS else f"{LEVELS} {MANY_LEVELS}")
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
    if not response.problem.data.levels:
        return change.label
    return f"{change.label} ({outcome(response, change.category)})"
