"""The response families. Each registers itself when its module is imported."""

from dataclasses import replace

from bayesmodels.errors import DataError, listing, suggest
from bayesmodels.families.regression.responses import categories, continuous, counts, zeros
from bayesmodels.families.regression.responses.base import RESPONSES, Response

__all__ = [
    "NORMAL",
    "RESPONSES",
    "Response",
    "categories",
    "continuous",
    "counts",
    "read_family",
    "zeros",
]

NORMAL = RESPONSES["normal"]
"""The one instance of the normal family, by whose identity closed forms are recognised."""
_ELSEWHERE = {
    **dict.fromkeys(("logistic", "logit"), "Use 'bernoulli', or 'binomial' with trials=."),
    "probit": "Use family='bernoulli' with link='probit'.",
    **dict.fromkeys(("weibull", "cox", "spline"), "For times to an event, use survival.fit."),
    "tobit": "Use linear.fit with bounds=.",
    "gaussian": "Use 'normal'.",
    "multinomial": "Use 'categorical'.",
    "lognormal": "Use linear.fit('log(y) ~ x'), or 'hurdle_lognormal' if there are zeros.",
}
"""Advice for the names that other packages give to these families."""


def read_family(name: object, link: object = None) -> Response:
    """Return the family that has this name, with its default link or the one that is named."""
    if not isinstance(name, str) or name not in RESPONSES:
        hint = _ELSEWHERE.get(str(name).lower()) or suggest(name, RESPONSES)
        raise DataError(f"There is no family {name!r}. {hint}")
    family = RESPONSES[name]
    if link is None or link == family.link_name:
        return family
    if not isinstance(link, str) or link not in family.links:
        raise DataError(f"family={name!r} has no link {link!r}. It takes {listing(family.links)}.")
    return replace(family, link_name=link)
