"""The answer to an A/B test: how the options compare with a control, and which to choose.

With m[j] the true mean under option j, and higher means better, the *expected loss* of choosing j is the
posterior mean of max(m) - m[j]. The option with the least is the Bayes decision under a linear utility.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Number

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.errors import DataError, suggest
from bayesmodels.numerics.marginals import Fenced, Marginals
from bayesmodels.reports import names
from bayesmodels.reports.findings import MOST_ROWS, RANGE, Span, capitalised, left_out, rounded_text
from bayesmodels.reports.numbers import percent
from bayesmodels.reports.question import Question
from bayesmodels.reports.report import Cell, ReportTable

MOST_OPTIONS = 8
"""More groups than this are seldom the arms of a test, so no choice is offered unless it is asked for."""
SETTLED = 0.975
"""An option is recommended outright if it is the best with this probability. Of two options, that is
when the 95% interval of their difference leaves out zero."""
STRAY_DRAWS = 0.001
"""A lift needs a control whose mean is above zero in all but this share of the draws."""
NEGLIGIBLE_LOSS = 0.005
"""A loss below this share of the largest is written only as less than that, since few draws inform it."""


@dataclass(frozen=True, eq=False)
class Choice:
    """Some options, with the posterior of the mean response under each."""

    name: str
    """What the options are levels of, such as "arm"."""
    labels: Sequence[Hashable]
    sizes: Sequence[Cell]
    outcome: str
    """What is averaged, in words that follow "the"."""
    draws: Array
    """Shape (draws, options). Chances are in percent."""
    means: Sequence[Span]
    question: Question
    seems_unwanted: bool
    """Whether the response's name suggests that less of it is better."""
    exact_difference: Callable[[int, int], Marginals] | None = None
    """It gives the posterior of one option's mean less another's, if that has a closed form."""

    @cached_property
    def control(self) -> int:
        """The position of the control: as stated, or the first that is named like one, or the first."""
        if self.question.control is not None:
            return position_of_control(self.question.control, self.labels)
        return next(iter(self._named_as_controls), 0)

    @property
    def lower_is_better(self) -> bool:
        """The direction as stated, or else as the response's name suggests."""
        return self.question.better == "lower" if self.question.better else self.seems_unwanted

    @cached_property
    def chances(self) -> Array:
        """The probability that each option is the best. Ties are shared."""
        is_best = self._regrets == 0
        return np.mean(is_best / is_best.sum(axis=1, keepdims=True), axis=0)

    @cached_property
    def losses(self) -> Array:
        """The expected loss of each option, in the units of the means."""
        return self._regrets.mean(axis=0)

    def sentence(self, challenger: int | None = None) -> str:
        """Set one option against the control: by default, the most promising."""
        if challenger is None or challenger == self.control:
            challenger = next(int(j) for j in self._best_first if j != self.control)
        mean, base = self.means[challenger], self.means[self.control]
        text = (
            f"The {self.outcome} is {mean.text(mean.middle)} for {self._title(challenger)}, against "
            f"{base.text(base.middle)} for {self._title(self.control)}. That is "
            f"{self._difference(challenger).as_change()}"
        )
        if lift := self._lift(challenger):
            text += f", a lift of {lift.text(lift.middle, '+')} ({lift.ends('+')})"
        return f"{text}."

    @property
    def recommendation(self) -> str:
        """Which option to choose, how sure that is, and what was assumed.

        The direction comes first, since a wrong guess at it would turn the advice on its head.
        """
        best = int(self._best_first[0])
        title, chance = self._title(best), percent(self.chances[best])
        wanted, unwanted = ("lower", "higher") if self.lower_is_better else ("higher", "lower")
        opening = f"{'Since' if self.question.better else 'If'} a {wanted} {self.outcome} is better"
        if self.chances[best] >= SETTLED:
            verb = "keep" if best == self.control else "choose"
            advice = f"{opening}, {verb} {title}: the chance that it is the best is {chance}."
        else:
            advice = (
                f"{opening}, {title} leads, but the data do not settle it: the chance that it is the best "
                f"is {chance}. If the choice cannot wait for more data, take it, at an expected loss of "
                f"{self._loss(best)}."
            )
        if not self.question.better:
            advice += (
                f" If {unwanted} is better, {self._title(int(self._best_first[-1]))} leads instead."
            )
        return f"{advice} {self._assumptions}"

    @property
    def table(self) -> ReportTable:
        """A row for each option: the control, and then the others from the best down."""
        order = [self.control, *(int(j) for j in self._best_first if j != self.control)][:MOST_ROWS]
        has_lift = self._lift(order[1]) is not None

        def cells(option: int) -> list[Cell]:
            mean, chance = self.means[option], self.chances[option]
            changes = [self._difference(option), self._lift(option)] if option != order[0] else []
            against = [
                Cell(span.text(span.middle, "+"), span.ends("+"), strong=span.clear)
                for span in changes
                if span
            ]
            return [
                self.sizes[option],
                Cell(mean.text(mean.middle), mean.ends()),
                *(against or [Cell("the control"), Cell("–")][: 1 + has_lift]),
                Cell(percent(chance), bar=(0, chance)),
                Cell(self._loss(option)),
            ]

        estimate = capitalised(self.outcome)
        columns = ["Sample size", estimate, "Difference", "Lift"]
        columns = [*columns[: 3 + has_lift], "Chance of being best", "Expected loss"]
        rows = [(str(self.labels[option]), cells(option)) for option in order]
        lift = "The lift is that as a share of the control's figure. " if has_lift else ""
        story = (
            f"The small figures are {RANGE}s. Each difference is from the control. {lift}"
            "The expected loss is how far a choice falls short of the truly best one, on average "
            "over all that the data leave possible. "
        )
        return ReportTable(self.name, columns, rows, story=story + left_out(len(self.labels)))

    @property
    def _named_as_controls(self) -> list[int]:
        """The options that are named like a control, with a trial's own words for one first."""
        return [
            position
            for vocabulary in (names.TRIAL_CONTROLS, names.CONTROLS)
            for position, label in enumerate(self.labels)
            if names.suggests(label, vocabulary)
        ]

    @cached_property
    def _regrets(self) -> Array:
        """How far each option falls short of the best in each draw. Shape (draws, options)."""
        merits = -self.draws if self.lower_is_better else self.draws
        return merits.max(axis=1, keepdims=True) - merits

    @property
    def _best_first(self) -> Array:
        return np.argsort(self.losses, kind="stable")

    @property
    def _unit(self) -> str:
        return " points" if self.means[0].unit == "%" else ""

    @property
    def _assumptions(self) -> str:
        assumed = "This assumes that the options were assigned at random, and cost the same."
        if self.question.control is not None:
            return assumed
        reason = "because of its name" if self._named_as_controls else "because it is listed first"
        return f"{assumed} The control is taken to be {self._title(self.control)}, {reason}."

    def _title(self, option: int) -> str:
        """Name an option in a sentence, in which a bare letter, number or "yes" would be lost."""
        label = self.labels[option]
        if isinstance(label, Number) or str(label).lower() in ("yes", "no", "true", "false"):
            return f"{self.name} = {label}"
        are_letters = all(len(str(label)) <= 2 for label in self.labels)
        return f"{self.name} {label}" if are_letters else f"“{label}”"

    def _difference(self, option: int) -> Span:
        if self.exact_difference:
            return Span.of(self.exact_difference(option, self.control), self._unit)
        return Span.of(self.draws[:, option] - self.draws[:, self.control], self._unit)

    def _lift(self, option: int) -> Span | None:
        """Return the change as a percentage of the control's mean, or None if that may not be positive."""
        base = self.draws[:, self.control]
        if np.mean(base <= 0) > STRAY_DRAWS:
            return None
        ratios = self.draws[:, option] / np.maximum(base, 1e-12 * np.median(base))
        # A reader checks it against the two estimates. The mean of a ratio would be higher than theirs.
        of_estimates = 100 * (self.means[option].middle / self.means[self.control].middle - 1)
        return Span.of(Fenced(100 * (ratios[:, None] - 1)), "%")._replace(middle=of_estimates)

    def _loss(self, option: int) -> str:
        least, loss = NEGLIGIBLE_LOSS * self.losses.max(), self.losses[option]
        if loss < least:
            digit = 10 ** np.floor(np.log10(least))
            return f"under {rounded_text(np.ceil(least / digit) * digit, 10 * least)}{self._unit}"
        return rounded_text(loss, loss) + self._unit


def position_of_control(control: Hashable, labels: Sequence[Hashable]) -> int:
    """Find the control that a user named among the options, or refuse it."""
    for position, label in enumerate(labels):
        if control == label or str(control) == str(label):
            return position
    raise DataError(f"There is no option {control!r} to be the control. {suggest(control, labels)}")
