"""Turn the arguments of `linear` and `glm` into checked rows."""

from collections.abc import Callable, Mapping
from typing import Any

from bayesmodels.data.formulas.random_terms import lacks_intercept
from bayesmodels.data.regression.grouped_reading import is_grouped, read_grouped
from bayesmodels.data.regression.reading import RegressionData, read_regression
from bayesmodels.data.streams.regression import read_source
from bayesmodels.errors import DataError, listing
from bayesmodels.families.regression.responses import RESPONSES, Response
from bayesmodels.families.regression.streamed import streamed_rows


def read_rows(
    first: Any,
    second: Any,
    intercept: bool,
    family: Response,
    success: Any = None,
    noise: Any = None,
    zeros: Any = None,
    stream: bool = True,
    **per_row: Any,
) -> RegressionData:
    """Read a formula and a table, or X and y, after checking that each option suits the family.

    Lazy data are read a partition at a time or, without `stream`, loaded if they are small.
    `per_row` holds the arguments that `per_row.PER_ROW` declares, such as the offset.
    """
    _refuse_unsuited(family, {"success": success, "noise": noise, "zeros": zeros, **per_row})
    if family.outcome == "ordered":  # the cutpoints take the intercept's place, whatever is asked
        lacks = isinstance(first, str) and lacks_intercept(first)
        first, intercept = f"{first} + 1" if lacks else first, True
    parts = {"noise": noise, "zeros": zeros}
    options: Any = {
        "outcome": family.outcome,
        "success": success,
        "per_row": per_row,
        "parts": parts,
    }
    if is_grouped(first, parts):
        return read_grouped(first, second, intercept, **options)
    if stream and family.is_in_glm and (source := read_source(first, second, intercept, **options)):
        return streamed_rows(source, family)
    return read_regression(first, second, intercept, **options)


_SUITS: dict[str, Callable[[Response], bool]] = {
    "success": lambda family: family.outcome == "binary",
    "noise": lambda family: bool(family.parameter_names),
    "zeros": lambda family: family.has_zeros,
    "trials": lambda family: family.has_trials,
    "exposure": lambda family: (
        family.link_name in ("log", "cloglog") and family.outcome != "ordered"
    ),
    "offset": lambda family: family.outcome != "unordered",
}
"""For each option, the test of whether a family takes it."""


def _refuse_unsuited(family: Response, options: Mapping[str, Any]) -> None:
    """Refuse an option that the family does not take, and name the families that do."""
    for name, suits in _SUITS.items():
        if options.get(name) is not None and not suits(family):
            others = [other.name for other in RESPONSES.values() if suits(other)]
            raise DataError(
                f"family={family.name!r} takes no {name}=. It is for {listing(others, 12)}."
            )
