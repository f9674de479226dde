"""Parsing of a formula's group terms, smooths and serial errors, as lme4 and mgcv write them."""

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
LEVEL_KNOTS = 15
"""The default knots of each level's smooth, which has only a share of the rows."""
SURFACE_KNOTS = {"mean": 80, "noise": 30, "zeros": 30}
"""The default knots of a surface."""
_CALL = rf"(?<!{WORD})(?:s|ar1)\("
_NAME = rf"`[^`]*`|{WORD}+"
_AS_FACTOR = rf"(?:C|factor|as\.factor)\((?:{_NAME})\)"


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

    second: str = ""
    """A surface's second input."""
    period: float = 0.0
    """The length of a smooth's cycle, if it has one."""
    by: str = ""
    """The factor, as it was written, for each of whose levels there is a smooth."""
    level: str | None = None
    """The one of those levels that this term is for, once the data have been read."""
    is_serial: bool = False
    """Whether it is `ar1(left | keys)`, which correlates the errors and has no effects."""

    @property
    def is_smooth(self) -> bool:
        return not (self.keys or self.is_serial)

    @property
    def inputs(self) -> str:
        """The right side of a formula that gives what the term's own columns are made from."""
        return f"{self.left} + {self.second}" if self.second else self.left

    @property
    def by_column(self) -> str:
        return _column_name(self.by)

    @property
    def lines(self) -> tuple[str, ...]:
        """A smooth's straight parts, which are among the fixed terms. A cycle has none."""
        if not self.is_smooth or self.period:
            return ()
        inputs = (self.left, self.second) if self.second else (self.left,)
        return (*inputs, *(f"{name}:{self.by}" for name in inputs if self.by))

    @property
    def text(self) -> str:
        if self.is_serial:
            return f"ar1({self.left} | {':'.join(self.keys)})" if self.keys else f"ar1({self.left})"
        if not self.keys:
            options = [
                f"by={self.by}" if self.by else "",
                f"period={self.period:.12g}" if self.period else "",
            ]
            return f"s({', '.join(filter(None, [self.left, self.second, *options]))})"
        bar = "|" if self.correlated or self.width == 1 else "||"
        return f"({self.left} {bar} {':'.join(self.keys)})"


def has_random_terms(text: object) -> bool:
    """Return whether a formula has a bar, or a call of s() or ar1(), outside quotes."""
    return isinstance(text, str) and bool(re.search(rf"\||{_CALL}", re.sub(QUOTED, "", text)))


def split_terms(right: str, part: str, with_lines: bool = True) -> tuple[str, list[Written]]:
    """Split the right-hand side of a formula into its fixed part and its random terms.

    Unless `with_lines` is false, the fixed part gains each smooth's straight parts and factor.
    """
    limits.require_at_most("The formula's length", len(right), limits.FORMULA_LENGTH)
    fixed, random = "", list[Written]()
    for sign, term in _split_outside_brackets(right, "+-"):
        function = next((name for name in ("s", "ar1") if term.startswith(f"{name}(")), "")
        masked = _masked(term[len(function) :])
        is_bracketed = bool(re.fullmatch(r"\(_*\)", masked)) and sign != "-"
        if is_bracketed and function:
            parser = _parse_smooth if function == "s" else _parse_serial
            random.append(written := parser(term[len(function) + 1 : -1], part))
            term = " + ".join(filter(None, (written.by, *written.lines)))
            if not (term and with_lines):
                continue
        elif is_bracketed and "|" in _masked(term[1:-1]):
            random += _parse_group_term(term[1:-1], part)
            continue
        elif "|" in masked or _hides_random_term(term):
            raise DataError(
                f"Cannot read {term!r:.100}. A group term, a smooth or ar1() is added on its own, as in "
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
    has_smooth = re.search(_CALL, unquoted)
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
    """Parse the arguments of s(): one or two expressions, and any of `k=`, `by=` and `period=`."""
    arguments = [argument for _, argument in _split_outside_brackets(text, ",")]
    patterns = {
        "k": r"\d{1,6}",
        "by": rf"{_NAME}|{_AS_FACTOR}",
        "period": r"\d{1,20}(?:\.\d{0,20})?",
    }
    options, inputs = dict[str, str](), []
    for argument in arguments:
        if option := re.fullmatch(r"(\w+)\s*=(?!=)\s*(.*)", argument):
            if re.fullmatch(patterns.get(option[1], "(?!)"), option[2]):
                options[option[1]] = option[2]
        else:
            is_simple = re.fullmatch(_NAME, argument) or re.fullmatch(
                r"[\w.]+\(_*\)", _masked(argument)
            )
            inputs.append(argument if is_simple else f"I({argument})")
    period = float(options.get("period", 0))
    is_read = len(set(inputs)) + len(options) == len(arguments) and ("period" in options) == (
        period > 0
    )
    if not (is_read and 1 <= len(inputs) <= (1 if period else 2)) or any(map(str.isdigit, inputs)):
        raise DataError(
            f"Cannot read {f's({text})'!r:.100}. A smooth is s(x); s(x, k=40) for 40 knots; "
            "s(x, by=g) for each level of g; s(month, period=12) for a cycle; or s(lon, lat)."
        )
    knots = (SURFACE_KNOTS if len(inputs) == 2 else KNOTS)[part]
    if "k" in options:
        knots = limits.whole_number("k", int(options["k"]), FEWEST_KNOTS, MOST_KNOTS)
    elif "by" in options and len(inputs) == 1:
        knots = min(knots, LEVEL_KNOTS)
    second, by = inputs[1] if len(inputs) == 2 else "", options.get("by", "")
    return Written(part, inputs[0], knots=knots, second=second, period=period, by=by)


def _parse_serial(text: str, part: str) -> Written:
    """Parse the argument of ar1(): a column of times, and perhaps a bar and the series' columns."""
    time, *rest = [piece for _, piece in _split_outside_brackets(text, "|")] or [""]
    keys = [name for piece in rest for _, name in _split_outside_brackets(piece, ":/")]
    are_names = all(re.fullmatch(rf"{_NAME}|{_AS_FACTOR}", key) for key in keys)
    if part != "mean" or len(rest) > 1 or not (are_names and re.fullmatch(_NAME, time)):
        raise DataError(
            f"Cannot read {f'ar1({text})'!r:.100}. In the formula of the mean, write a column of "
            "times, as in ar1(week), or that and the column that tells series apart, as in ar1(week | id)."
        )
    return Written(part, time, tuple(map(_column_name, keys)), is_serial=True)


def _column_name(text: str) -> str:
    """Take any C() and backticks from around a column's name."""
    return re.sub(r"^(?:C|factor|as\.factor)\((.*)\)$", r"\1", text).strip("`")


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
