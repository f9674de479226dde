"""Which questions a regression's report can answer, and which answers are cheap enough to print."""

import re
from collections.abc import Sequence
from dataclasses import replace

from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.families.regression.answers import treatments
from bayesmodels.families.regression.answers.experiments import option_labels
from bayesmodels.families.regression.problem import Regression
from bayesmodels.reports.choices import MOST_OPTIONS, position_of_control
from bayesmodels.reports.question import Question

MOST_PRINTED_INPUTS = 8
"""With more inputs, a printed fit leads with its coefficients, since each input costs an average."""
QUICK_CELLS = 1e7
"""The inputs x rows x draws whose effects take about 0.2 seconds, so that printing may wait for them."""
ROW_OVERHEAD = 100
"""Building a row's design costs about as much as evaluating it at this many draws."""


def checked(
    question: Question, data: RegressionData, inputs: Sequence[str], is_point: bool
) -> Question:
    """Refuse a question that a fit cannot answer, and give its focus as the input's own name."""
    focus = question.focus_among(inputs)
    if focus is None and question.asks_for_a_choice:
        focus = next(iter(treatments.treatments(data, inputs)), None)
    question = replace(question, focus=focus)
    if is_point or not offers_choice(data, question):
        question.refuse_a_choice()
    elif question.control is not None:
        position_of_control(
            question.control, option_labels(data.held_inputs[focus].unique().tolist())
        )
    return question


def offers_choice(data: RegressionData, question: Question) -> bool:
    """Say whether the question's focus is a few options, of which a reader may want the best.

    Unless a choice was asked for, they must look like the arms of an experiment. Advice to choose one
    would claim a cause, which a comparison of the insured with the uninsured does not show.
    """
    if question.focus is None or data.levels:
        return False
    column = data.held_inputs[name := str(question.focus)]
    if question.asks_for_a_choice:
        return treatments.has_few_values(column)
    if treatments.before_and_after(data, name):  # its arms may have differed from the start
        return False
    is_few = 2 <= column.nunique() <= MOST_OPTIONS
    are_letters = all(re.fullmatch(r"[A-Za-z]", str(level)) for level in column.unique())
    are_arms = treatments.treatments(data, [name]) or (
        are_letters and treatments.can_be_assigned(name)
    )
    return is_few and treatments.is_factor(column) and bool(are_arms)


def is_quick(problem: Regression, inputs: int, draws: int) -> bool:
    """Say whether the effects of so many inputs, at so many draws, take only a moment."""
    if not problem.observed.held or not 0 < inputs <= MOST_PRINTED_INPUTS:
        return False
    rows = int(problem.data.input_patterns.max()) + 1
    return inputs * rows * max(draws, ROW_OVERHEAD) * problem.response.mean_nodes <= QUICK_CELLS
