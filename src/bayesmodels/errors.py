"""The errors and warnings that bayesmodels raises, and the wording that they share."""

import difflib
import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

LONGEST_WARNING = 300
"""In characters: about three lines. Further problems are counted, and left to `diagnostics`."""


class BayesModelsError(Exception):
    """The base of every error raised on purpose by bayesmodels."""


class DataError(BayesModelsError, ValueError):
    """The data, a prior or a model option cannot be used as given."""


class MethodError(BayesModelsError, ValueError):
    """The method is unknown, or cannot do what was asked for this model."""


class Refusal(MethodError):
    """An engine does not suit the problem. `"auto"` then tries the next one.

    `instead` names the methods that do suit it. They are kept out of the message, which may also
    reach someone who has used one of them, and who then asks for what it cannot give.
    """

    def __init__(self, reason: str, instead: Sequence[str] = ()) -> None:
        super().__init__(reason)
        self.instead = tuple(instead)


class OptionError(MethodError, TypeError):
    """A call named an option that does not exist."""


class EvidenceError(BayesModelsError):
    """The model has no evidence, or it cannot be had in the way asked."""


class ComparisonError(BayesModelsError):
    """The fits cannot be compared."""


class StorageError(DataError):
    """A file cannot be written, or cannot be read as a saved fit or comparison."""


class ConvergenceWarning(UserWarning):
    """A method did not reach an answer that can be trusted."""


class DataWarning(UserWarning):
    """The data were used, but not quite as given."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line, however deep in the package the cause is."""
    warnings.warn(message, category, skip_file_prefixes=(os.path.dirname(__file__),))


def warn_of(problems: Sequence[str]) -> None:
    """Give one short `ConvergenceWarning` for these doubts about an answer, if there are any."""
    if not problems:
        return
    lengths = accumulate(len(problem) + 1 for problem in problems)
    shown = max(1, sum(length <= LONGEST_WARNING for length in lengths))
    message = " ".join(problems[:shown])
    if shown < len(problems):
        message += f" See {len(problems) - shown} more in `diagnostics` or `note`."
    warn(message, ConvergenceWarning)


def listing(items: Iterable[object], most: int = 6) -> str:
    """List items for a message, as in `'a', 'b' and 3 more`."""
    shown = [repr(str(item)) if isinstance(item, str) else str(item) for item in items]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, as in `1 row` and `2 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggest(name: object, valid: Iterable[object]) -> str:
    """Write a sentence that offers the valid names nearest to a misspelt one, or else lists them."""
    folded = {str(option).casefold(): str(option) for option in valid}
    near = difflib.get_close_matches(str(name).casefold(), folded, n=3, cutoff=0.6)
    if near:
        return f"Did you mean {' or '.join(repr(folded[option]) for option in near)}?"
    return f"Choose from {listing(folded.values(), most=15)}."


def require_known_options(function: Callable[..., object], options: Iterable[str]) -> None:
    """Refuse keyword arguments that `function` does not take, with the nearest that it does."""
    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for name in options:
        if name not in parameters:
            raise OptionError(f"There is no option {name!r}. {suggest(name, parameters)}")
