"""The group terms and smooths of a formula, as lme4 and mgcv write them."""

import re
from collections.abc import Iterator
from dataclasses import field

from bayesmodels.core import limits
from bayesmodels.core.records import record
from bayesmodels.data.expressions import QUOTED, WORD
from bayesmodels.data.formula import parse
from bayesmodels.errors import DataError

MOST_TERMS, MOST_KNOTS = 20, 100
KNOTS = {"mean": 30, "noise": 12, "zeros": 12}
_NAME = rf"`[^`]*`|{WORD}+"


@record(eq=True)
class Written:
    """`(left | keys)` or, with no keys, `s(left)`."""

    part: str
    left: str
    keys: tuple[str, ...] = ()
    correlated: bool = False
    knots: int = 0
    width: int | None = field(default=None, compare=False)
    """How many columns the left side makes, once that is known. One has no correlation to lose."""

    @property
    def text(self) -> str:
        if not self.keys:
            return f"s({self.left})"
        bar = "|" if self.correlated or self.width == 1 else "||"
        return f"({self.left} {bar} {':'.join(self.keys)})"


def has_random_terms(text: object) -> bool:
    return isinstance(text, str) and bool(
        re.search(rf"\||(?<!{WORD})s\(", re.sub(QUOTED, "", text))
    )


def split_terms(right: str, part: str) -> tuple[str, list[Written]]:
    """A right-hand side without its group terms, and with each smooth's straight line; and those."""
    limits.require_at_most("The formula's length", len(right), limits.FORMULA_LENGTH)
    fixed, found = "", list[Written]()
    for sign, term in _pieces(right, "+-"):
        masked = _masked(term[1:] if term.startswith("s(") else term)
        is_whole = bool(re.fullmatch(r"\(_*\)", masked)) and sign != "-"
        if is_whole and term.startswith("s("):
            found.append(_smooth(term[2:-1], part))
            term = found[-1].left
        elif is_whole and "|" in _masked(term[1:-1]):
            found += _groups(term[1:-1], part)
            continue
        elif (
            re.search(rf"(?<!{WORD})s\(", re.sub(QUOTED, "", term))
            or "|" in masked
            or (
                re.search(r"(?<![\w)])\([^()]*\|", re.sub(QUOTED, "", term))
                and not re.match(r"\w+\(|\{", term)
            )
        ):
            raise DataError(
                f"Cannot read {term!r:.100}. A group term or a smooth is added on its own, as in "
                "'y ~ x + (x | group) + s(time)'."
            )
        fixed += f" {sign} {term}" if fixed or sign == "-" else term
    limits.require_at_most("The number of group terms and smooths", len(found), MOST_TERMS)
    return fixed.strip() or "1", list(dict.fromkeys(found))


def lacks_intercept(formula: str) -> bool:
    """Whether the formula's own terms leave it out. One that cannot be read is left to its reader."""
    left, _, right = formula.partition("~")
    try:
        terms = parse(f"{left}~ {split_terms(right, 'mean')[0]}", ["any column"]).terms
    except DataError:
        return False
    return not any(str(term) == "1" for term in terms)


def _groups(text: str, part: str) -> list[Written]:
    left, bars, right = re.split(r"(\|+)", _masked(text), maxsplit=1)
    left, right = text[: len(left)].strip(), text[len(left) + len(bars) :].strip()
    nested = [[name for _, name in _pieces(each, ":")] for _, each in _pieces(right, "/")]
    names = [
        [re.sub(r"^(?:C|factor|as\.factor)\((.*)\)$", r"\1", name) for name in each]
        for each in nested
    ]
    if (
        not left
        or len(bars) > 2
        or not names
        or not all(re.fullmatch(_NAME, n) for each in names for n in each)
    ):
        raise DataError(
            f"Cannot read the group term {f'({text})'!r:.100}. Write terms, a bar and columns, as in "
            "(1 | school), (x || school), (1 | school/class) or (1 | school:class)."
        )
    keys = [name.strip("`") for each in names for name in each]
    ends = [sum(map(len, names[: depth + 1])) for depth in range(len(names))]
    return [Written(part, left, tuple(keys[:end]), len(bars) == 1) for end in ends]


def _smooth(text: str, part: str) -> Written:
    first, *options = [each for _, each in _pieces(text, ",")] or [""]
    size = re.fullmatch(r"k\s*=\s*(\d{1,6})", options[0]) if len(options) == 1 else None
    if not first or (options and not size):
        raise DataError(
            f"Cannot read {f's({text})'!r:.100}. A smooth is s(x), or s(x, k=40) for 40 knots."
        )
    knots = limits.whole_number("k", int(size[1]), 3, MOST_KNOTS) if size else KNOTS[part]
    is_simple = re.fullmatch(_NAME, first) or re.fullmatch(r"[\w.]+\(_*\)", _masked(first))
    return Written(part, first if is_simple else f"I({first})", knots=knots)


def _masked(text: str) -> str:
    """Of the same length, with underscores for all that is inside quotes or brackets."""
    depth, found = 0, []
    for character in re.sub(QUOTED, lambda match: "_" * len(match[0]), text):
        depth -= character in ")}]"
        found.append("_" if depth > 0 else character)
        depth += character in "({["
    return "".join(found)


def _pieces(text: str, marks: str) -> Iterator[tuple[str, str]]:
    """What lies between these marks, outside quotes and brackets, each with the mark before it."""
    for match in re.finditer(rf"([{re.escape(marks)}]?)([^{re.escape(marks)}]*)", _masked(text)):
        if piece := text[match.start(2) : match.end(2)].strip():
            yield match[1], piece
