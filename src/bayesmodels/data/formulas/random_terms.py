"""Parsing of a formula's group terms and smooths, as lme4 and mgcv write them."""

import re
from collections.abc import Iterator
from dataclasses import field

from bayesmodels.core import limits
from bayesmodels.core.records import record
from bayesmodels.data.formulas.expressions import QUOTED, WORD
from bayesmodels.data.formulas.parsing import parse
from bayesmodels.errors import DataError

MOST_TERMS = 20
"""Each group term or smooth adds variances to integrate over, so their number is bounded."""
MOST_KNOTS = 100
"""A smooth's knots are dense columns, whose cost grows with the cube of their number."""
FEWEST_KNOTS = 3
"""With fewer knots a spline is a straight line."""
KNOTS = {"mean": 30, "noise": 12, "zeros": 12}
"""The default knots of a smooth in each formula.

The penalty sets the smoothness, so more knots only cost time. The data say less about the noise and
the zeros than about the mean, so those get fewer.
"""
_NAME = rf"`[^`]*`|{WORD}+"


@record(eq=True)
class Written:
    """A group term `(left | keys)` as it was written or, with no keys, a smooth `s(left)`."""

    part: str
    """The formula that it belongs to: "mean", "noise" or "zeros"."""
    left: str
    keys: tuple[str, ...] = ()
    """The grouping columns. Several, as in `school:class`, are crossed to make one factor."""
    correlated: bool = False
    knots: int = 0
    width: int | None = field(default=None, compare=False)
    """The number of columns that the left side makes, once that is known.

    A term of one column has no correlations, so it is shown with a single bar.
    """

    @property
    def text(self) -> str:
        if not self.keys:
            return f"s({self.left})"
        bar = "|" if self.correlated or self.width == 1 else "||"
        return f"({self.left} {bar} {':'.join(self.keys)})"


def has_random_terms(text: object) -> bool:
    """Return whether a formula has a bar or a call of s() outside quotes."""
    return isinstance(text, str) and bool(
        re.search(rf"\||(?<!{WORD})s\(", re.sub(QUOTED, "", text))
    )


def split_terms(right: str, part: str) -> tuple[str, list[Written]]:
    """Split the right-hand side of a formula into its fixed part and its random terms.

    The linear part of each smooth stays among the fixed terms.
    """
    limits.require_at_most("The formula's length", len(right), limits.FORMULA_LENGTH)
    fixed, random = "", list[Written]()
    for sign, term in _split_outside_brackets(right, "+-"):
        masked = _masked(term[1:] if term.startswith("s(") else term)
        is_bracketed = bool(re.fullmatch(r"\(_*\)", masked)) and sign != "-"
        if is_bracketed and term.startswith("s("):
            random.append(_parse_smooth(term[2:-1], part))
            term = random[-1].left
        elif is_bracketed and "|" in _masked(term[1:-1]):
            random += _parse_group_term(term[1:-1], part)
            continue
        elif "|" in masked or _hides_random_term(term):
            raise DataError(
                f"Cannot read {term!r:.100}. A group term or a smooth is added on its own, as in "
                "'y ~ x + (x | group) + s(time)'."
            )
        fixed += f" {sign} {term}" if fixed or sign == "-" else term
    limits.require_at_most("The number of group terms and smooths", len(random), MOST_TERMS)
    return fixed.strip() or "1", list(dict.fromkeys(random))


def _hides_random_term(term: str) -> bool:
    """Return whether a smooth or a group term is part of a larger term, as in `a:s(x)`.

    A bar inside a call or braces, as in `I(a | b)`, is a logical "or".
    """
    unquoted = re.sub(QUOTED, "", term)
    has_smooth = re.search(rf"(?<!{WORD})s\(", unquoted)
    has_bracketed_bar = re.search(r"(?<![\w)])\([^()]*\|", unquoted)
    return bool(has_smooth or (has_bracketed_bar and not re.match(r"\w+\(|\{", term)))


def lacks_intercept(formula: str) -> bool:
    """Return whether a formula leaves out the intercept.

    It is False for a formula that cannot be parsed, which is refused later with a better message.
    """
    left, _, right = formula.partition("~")
    try:
        terms = parse(f"{left}~ {split_terms(right, 'mean')[0]}", ["any column"]).terms
    except DataError:
        return False
    return not any(str(term) == "1" for term in terms)


def _parse_group_term(text: str, part: str) -> list[Written]:
    """Parse `left | keys`. Nesting, as in `1 | a/b`, gives a term for `a` and one for `a:b`."""
    left, bars, right = re.split(r"(\|+)", _masked(text), maxsplit=1)
    left, right = text[: len(left)].strip(), text[len(left) + len(bars) :].strip()
    nested = [
        [name for _, name in _split_outside_brackets(level, ":")]
        for _, level in _split_outside_brackets(right, "/")
    ]
    names = [
        [re.sub(r"^(?:C|factor|as\.factor)\((.*)\)$", r"\1", name) for name in level]
        for level in nested
    ]
    if (
        not left
        or len(bars) > 2
        or not names
        or not all(re.fullmatch(_NAME, key) for level in names for key in level)
    ):
        raise DataError(
            f"Cannot read the group term {f'({text})'!r:.100}. Write terms, a bar and columns, as in "
            "(1 | school), (x || school), (1 | school/class) or (1 | school:class)."
        )
    keys = [name.strip("`") for level in names for name in level]
    ends = [sum(map(len, names[: depth + 1])) for depth in range(len(names))]
    return [Written(part, left, tuple(keys[:end]), len(bars) == 1) for end in ends]


def _parse_smooth(text: str, part: str) -> Written:
    """Parse the arguments of s(): an expression, and perhaps `k=` for its knots."""
    first, *options = [argument for _, argument in _split_outside_brackets(text, ",")] or [""]
    stated_knots = re.fullmatch(r"k\s*=\s*(\d{1,6})", options[0]) if len(options) == 1 else None
    if not first or (options and not stated_knots):
        raise DataError(
            f"Cannot read {f's({text})'!r:.100}. A smooth is s(x), or s(x, k=40) for 40 knots."
        )
    knots = (
        limits.whole_number("k", int(stated_knots[1]), FEWEST_KNOTS, MOST_KNOTS)
        if stated_knots
        else KNOTS[part]
    )
    is_simple = re.fullmatch(_NAME, first) or re.fullmatch(r"[\w.]+\(_*\)", _masked(first))
    return Written(part, first if is_simple else f"I({first})", knots=knots)


def _masked(text: str) -> str:
    """Replace all that is inside quotes or brackets by underscores, keeping the text's length."""
    depth, characters = 0, []
    for character in re.sub(QUOTED, lambda match: "_" * len(match[0]), text):
        depth -= character in ")}]"
        characters.append("_" if depth > 0 else character)
        depth += character in "({["
    return "".join(characters)


def _split_outside_brackets(text: str, marks: str) -> Iterator[tuple[str, str]]:
    """Split text at the `marks` outside quotes and brackets, yielding (mark before, piece)."""
    for match in re.finditer(rf"([{re.escape(marks)}]?)([^{re.escape(marks)}]*)", _masked(text)):
        if piece := text[match.start(2) : match.end(2)].strip():
            yield match[1], piece
