"""What a report is asked to answer."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Literal

from bayesmodels.errors import DataError, suggest

type Direction = Literal["higher", "lower"]


@dataclass(frozen=True)
class Question:
    """The arguments of `to_html` that shape a report's answer. None leaves a choice to the report."""

    focus: Hashable | None = None
    """What the answer leads with, such as an input of a regression."""
    control: Hashable | None = None
    """The option against which the others are measured."""
    better: Direction | None = None

    def __post_init__(self) -> None:
        if self.better not in (None, "higher", "lower"):
            raise DataError(f"better must be 'higher' or 'lower', not {self.better!r}.")
        if not isinstance(self.focus, Hashable):
            raise DataError(f"focus must be one name, not {self.focus!r:.100}.")

    @property
    def asks_for_a_choice(self) -> bool:
        """Whether it states a control or a direction, which only a choice among options uses."""
        return self.control is not None or self.better is not None

    def focus_among[T](self, names: Iterable[T]) -> T | None:
        """Return the one of these names that is the focus, or None if none was given."""
        if self.focus is None:
            return None
        by_text = {str(name): name for name in names}
        for text in (str(self.focus), str(self.focus).strip("`")):
            if text in by_text:
                return by_text[text]
        cure = (
            suggest(self.focus, by_text) if by_text else "It has one answer, so leave out focus=."
        )
        raise DataError(f"This report cannot focus on {self.focus!r}. {cure}")

    def refuse_a_choice(self) -> None:
        """Refuse a control or a direction, in a report that has no options to choose among."""
        if self.asks_for_a_choice:
            raise DataError(
                "control= and better= are for a choice among options: the groups of beta_bernoulli, "
                "or a few levels of the focus in a regression that has one mean and its uncertainty."
            )


OPEN_QUESTION = Question()
"""The question of a report that was told nothing."""
