"""Parsing of a formula into terms.

formulaic expands the operators, such as `a * b` to `a + b + a:b`. It would evaluate names and calls
as Python, so each expression is first replaced by a placeholder, as in `v0 ~ v1 * v2`. Of what a
user or a file wrote, only operators and numbers reach it.
"""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import comb, prod
from typing import Any

from bayesmodels.core import limits
from bayesmodels.core.allowance import spend
from bayesmodels.data.formulas.expressions import (
    HUGE_COUNT,
    QUOTED,
    WORD,
    Expression,
    named,
    read_expression,
)
from bayesmodels.errors import DataError

TERM_COST = 500
"""formulaic takes about as long over one term as NumPy does over this many cells."""
MOST_POWER = 64
"""The highest power of a sum of terms. Even of two terms, so high a power cannot be expanded."""
MOST_PRODUCTS = 10**7
"""formulaic forms every product of a power before it merges them, so their number is bounded too."""
_TOKEN = re.compile(
    rf"\s*(?:(?P<sign>%in%|\*\*|[-+*/:^~|()\[\]]|[0-9.]+(?!{WORD}))|`(?P<quoted>[^`]*)`"
    rf"|(?P<call>{WORD}+\(|\{{)|(?P<name>{WORD}+)|(?P<other>\S))"
)
_BRACKET = re.compile(rf"{QUOTED}|[(){{}}]")
# The keys under which formulaic looks for the variables that a dot includes and excludes.
_DOT = "__formulaic_variables_available__"
_RESPONSE = "__formulaic_variables_used_lhs__"


@dataclass(frozen=True, eq=False)
class Parsed:
    """A formula whose expressions have been checked."""

    response: Expression
    terms: Any
    """formulaic's terms of the right-hand side, whose factors are placeholders."""
    factors: dict[str, Expression]
    """The expression behind each placeholder that the terms use."""
    algebra: str
    """The whole formula, in placeholders."""
    written: dict[str, Expression]
    """The expression behind each placeholder in `algebra`."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the predictors read."""
        return tuple(
            dict.fromkeys(name for factor in self.factors.values() for name in factor.columns)
        )

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the response or the predictors read."""
        return tuple(dict.fromkeys(self.response.columns + self.inputs))


def parse(formula: str, columns: Sequence[str]) -> Parsed:
    """Parse `response ~ predictors`. A dot stands for the `columns` that the response does not read."""
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    limits.require_at_most("The formula's length", len(formula), limits.FORMULA_LENGTH)
    keys: dict[str, str] = {}
    expressions: dict[str, Expression] = {}

    def placeholder(expression: Expression) -> str:
        key = keys.setdefault(ast.unparse(expression.tree), f"v{len(keys)}")
        expressions.setdefault(key, expression)
        return key

    try:
        tokens = [
            token if isinstance(token, str) else placeholder(token) for token in _tokens(formula)
        ]
    except DataError as error:
        raise DataError(f"{error}{quoting_hint(formula, columns)}") from None
    algebra, written = " ".join(tokens), dict(expressions)
    if "|" in tokens:
        raise _needs_one_response(formula, columns)
    left = algebra.partition("~")[0].split()
    response_columns = {name for key in left if key in written for name in written[key].columns}
    dot_keys = (
        [placeholder(named(name)) for name in columns if name not in response_columns]
        if "." in tokens
        else []
    )
    _refuse_explosion(algebra, len(dot_keys))
    try:
        sides = Formula.from_spec(algebra, context={_DOT: dot_keys})
    except (
        FormulaicError,
        SyntaxError,
        ValueError,
        TypeError,
        StopIteration,
        RuntimeError,
    ) as error:
        reason = re.sub(
            r"\bv\d+\b", lambda key: expressions[key[0]].label, str(error).partition("\n")[0]
        )
        is_arithmetic = re.search(r"[*/^]", algebra) and re.search(r"\b\d", algebra)
        hint = " Arithmetic goes inside I(), as in I(x / 2)." if is_arithmetic else ""
        hint = quoting_hint(formula, columns) or hint
        raise DataError(f"Cannot read the formula {formula!r:.200}: {reason}{hint}") from None
    lhs, rhs = getattr(sides, "lhs", None), getattr(sides, "rhs", None)
    is_simple = isinstance(lhs, SimpleFormula) and isinstance(rhs, SimpleFormula)
    responses = [factor.expr for term in sides.lhs for factor in term.factors] if is_simple else []
    if len(responses) != 1 or responses[0] not in written:
        raise _needs_one_response(formula, columns)
    used = (factor.expr for term in sides.rhs for factor in term.factors)
    factors = {key: expressions[key] for key in used if key in expressions}
    return Parsed(expressions[responses[0]], sides.rhs, factors, algebra, written)


def refuse_misleading(
    formula: str, parsed: Parsed, is_number: Callable[[Expression], bool]
) -> None:
    """Refuse a formula that is valid, but would not do what it seems to say."""
    if not re.fullmatch(r"[( ]*v\d+[) ]*", parsed.algebra.partition("~")[0]):
        raise _needs_one_response(formula, ())
    if set(parsed.response.columns) <= set(parsed.inputs):
        raise DataError(
            f"The formula {formula!r:.200} predicts {parsed.response.label!r} from itself. Take "
            f"{parsed.response.columns[0]!r} out of the right-hand side."
        )
    for key, power in _self_products(parsed.algebra):
        if key in parsed.written and is_number(expression := parsed.written[key]):
            text = ast.unparse(expression.tree)
            text = text.strip("`") if re.fullmatch(rf"`[^\W\d]{WORD}*`", text) else text
            base = text if isinstance(expression.tree, ast.Name | ast.Call) else f"({text})"
            raise DataError(
                f"In the formula {formula!r:.200}, {text} is crossed with itself, which gives "
                f"only {text} again. For a power, write I({base}**{power})."
            )


def quoting_hint(formula: str, columns: Sequence[str]) -> str:
    """Advise on the longest column name that the formula has without its backticks, if any."""
    bare = re.sub(QUOTED, "", formula)
    for name in sorted(columns, key=len, reverse=True):
        if name and not re.fullmatch(rf"(?![0-9.]+$){WORD}+", name):
            if name in bare and re.search(rf"(?<!{WORD}){re.escape(name)}(?!{WORD})", bare):
                return f" Put names with spaces or signs in backticks: `{name}`."
    return ""


def _needs_one_response(formula: str, columns: Sequence[str]) -> DataError:
    return DataError(
        f"The formula {formula!r:.200} must be `response ~ predictors`, with one response, "
        f"such as 'y ~ x1 + x2' or 'I(a - b) ~ x'.{quoting_hint(formula, columns)}"
    )


def _tokens(formula: str) -> Iterator[str | Expression]:
    """Yield a formula's operators and numbers as text, and all else as checked expressions."""
    position = 0
    while token := _TOKEN.match(formula, position):
        position = token.end()
        if token["sign"]:
            yield {"[": "(", "]": ")"}.get(token["sign"], token["sign"])
        elif token["other"]:
            raise DataError(f"Cannot read the formula {formula!r:.200} at {token['other']!r}.")
        elif token["call"]:
            position = _closing_bracket(formula, position)
            text = formula[token.start("call") : position]
            expression = read_expression(text[1:-1] if text[0] == "{" else text)
            is_name = isinstance(expression.tree, ast.Name)
            yield named(expression.columns[0]) if is_name else expression
        else:
            yield named(token["name"] or token["quoted"].strip())


def _closing_bracket(formula: str, start: int) -> int:
    """Return the position after the bracket that closes the one just before `start`."""
    depth = 1
    for match in _BRACKET.finditer(formula, start):
        depth += {"(": 1, "{": 1, ")": -1, "}": -1}.get(match[0], 0)
        if not depth:
            return match.end()
    raise DataError(f"Cannot read the formula {formula!r:.200}: a bracket is never closed.")


def _self_products(algebra: str) -> Iterator[tuple[str, str]]:
    """Yield each placeholder that is crossed with itself, as in `x**2` or `x*x`, and the power.

    Crossing two sums, as `(a + b)**2` does, is how interactions are asked for, and is left alone.
    """
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.types import ASTNode

    def terms(node: Any) -> list[list[str]]:
        expanded = node.to_terms(context={_DOT: ["some", "others"], _RESPONSE: []})
        names = (
            [factor.expr for factor in term.factors if factor.expr[0].isalpha()]
            for term in expanded
        )
        return [factors for factors in names if factors]

    nodes = [DefaultFormulaParser().get_ast(algebra)] if re.search(r"[*^:/%]", algebra) else []
    while nodes:
        if not isinstance(node := nodes.pop(), ASTNode):
            continue
        nodes.extend(node.args)
        if node.operator.symbol in ("**", "^"):
            base, power = terms(node.args[0]), str(node.args[1])
            if len(base) == 1 and power != "1":
                yield from ((key, power) for key in base[0])
        elif node.operator.symbol in ("*", ":", "/", "in"):
            fewer, more = sorted(map(terms, node.args), key=len)
            if len(fewer) == 1:
                yield from ((key, "2") for key in fewer[0] if any(key in term for term in more))


def _refuse_explosion(algebra: str, dot: int) -> None:
    """Refuse a formula with too many terms, before formulaic tries to expand them all.

    Brackets are replaced from the inside out by `n#`, which stands for a sum of n terms. `dot` is
    the number of columns that a dot stands for.
    """
    text = re.sub(r"(?<!\S)\.(?!\S)", f"{max(dot, 1)}#", algebra).replace("~", "+")
    what, most = "The number of terms", 2 * limits.DESIGN_COLUMNS
    while match := re.search(r"\(([^()]*)\)", text):
        count = _count_terms(match[1])
        limits.require_at_most(what, count, most, "Use fewer interactions.")
        spend(TERM_COST * count, "the formula's terms")
        if re.search(r"(\^|\*\*)\s*$", text[: match.start()]):  # a power in brackets
            text = f"{text[: match.start()]} {match[1]} {text[match.end() :]}"
        else:
            text = f"{text[: match.start()]} {count:.0f}# {text[match.end() :]}"
    limits.require_at_most(what, count := _count_terms(text), most, "Use fewer interactions.")
    spend(TERM_COST * count, "the formula's terms")


def _count_terms(text: str) -> float:
    """Bound the number of terms in an expression without brackets, where `n#` is n terms."""

    def operand(part: str) -> float:
        size = int(marked[1]) if (marked := re.search(r"(\d+)#", part)) else 1
        # Exponents are cut to six digits, so that the arithmetic on them stays cheap.
        power = min(10**6, prod(int(digits[:6]) for digits in re.findall(r"\^\s*(\d+)", part)))
        if size ** min(power, MOST_POWER) > MOST_PRODUCTS:
            return HUGE_COUNT
        limits.require_at_most("A power in the formula", power, MOST_POWER)
        spend(TERM_COST * size**power if power > 1 else 0, "a power in the formula")
        return float(sum(comb(size, order) for order in range(1, min(power, size) + 1)))

    def crossed(part: str) -> float:
        return prod(operand(piece) for piece in part.split(":"))

    return sum(
        min(HUGE_COUNT, prod(1.0 + crossed(piece) for piece in re.split(r"[*/]|%in%", term)) - 1)
        for term in re.split(r"[-+]", text.replace("**", "^"))
    )
