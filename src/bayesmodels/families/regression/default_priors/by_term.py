"""Combine priors for some coefficients, given by name, with the default for the others."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core.records import field_values, record
from bayesmodels.errors import DataError, listing, suggest
from bayesmodels.families.regression.compressed import RANK_TOLERANCE


@record("ByTerm")
class ByTerm(priors.Whitened):
    """Normal priors for the `stated` coefficients, and the default's conditional prior for the rest.

    The stated priors are the last elements of `intercept`, after that of the level if there is one.
    """

    stated: tuple[str, ...] = ()

    @property
    def priors(self) -> dict[str, priors.Normal]:
        """The stated priors by term. That of the level, if there is one, is under ""."""
        assert self.intercept is not None
        pairs = zip(np.ravel(self.intercept.mu), np.ravel(self.intercept.sigma), strict=True)
        normals = [priors.Normal(*pair) for pair in pairs]
        return dict(zip(("", *self.stated)[-len(normals) :], normals, strict=True))

    def __str__(self) -> str:
        stated = self.priors
        rest = priors.Standardized(stated.pop("", None), self.effect, self.sigma, 0, 1, self.nu)
        others = str(rest).replace("standardised", "the other whitened")
        return "\n".join([*(f"coef[{term}] ~ {prior}" for term, prior in stated.items()), others])

    def __repr__(self) -> str:
        return f"ByTerm({', '.join(f'{term!r}: {self.priors[term]}' for term in self.stated)})"


def standardising(prior: priors.Standardized, terms: int) -> np.ndarray:
    """Return the matrix that takes coefficients to standardised ones, centring included."""
    whitened = isinstance(prior, priors.Whitened)
    matrix = np.array(prior.scale) if whitened else np.diag(prior.array("scale", (terms,)))
    matrix[0] += prior.array("center", (terms,))
    return matrix


def by_term(
    named: Mapping[str, Any], default: priors.Standardized, terms: Sequence[str]
) -> priors.Prior:
    """Combine the `named` priors with the default. A factor's name covers all its coefficients."""
    stated: dict[str, Any] = {}
    # Factors come first, so that a coefficient's own name overrides its factor's.
    for name, prior in sorted(named.items(), key=lambda item: item[0] in terms):
        covered = [t for t in terms if t == name or (t.startswith(f"{name}[") and "]:" not in t)]
        if not covered:
            raise DataError(
                f"The prior names {name!r}, which is no coefficient. {suggest(name, terms)}"
            )
        if not isinstance(prior, priors.ScalarPrior):
            raise DataError(
                f"The prior for {name!r} must be one such as priors.Normal(0, 1), not {prior!r}."
            )
        prior.require_shape((), name)
        stated |= dict.fromkeys(covered, prior)
    if not stated:
        return default
    kinds = {type(prior) for prior in stated.values()}
    if len(stated) == len(terms) and len(kinds) == 1:
        values = [field_values(stated[term]) for term in terms]
        return kinds.pop()(**{name: [fields[name] for fields in values] for name in values[0]})
    if others := [term for term, prior in stated.items() if not isinstance(prior, priors.Normal)]:
        raise DataError(
            f"Priors by name must be priors.Normal, and that of {listing(others)} is not. For another "
            "kind, give one of that kind to every coefficient."
        )
    return _given(stated, default, tuple(terms))


def _given(
    stated: Mapping[str, priors.Normal], default: priors.Standardized, terms: tuple[str, ...]
) -> ByTerm:
    """Condition the default on the stated coefficients, and give those their stated priors.

    The default is round in its standardised coefficients. So its conditional is round in their
    projection on the span of the other coefficients' columns.
    """
    matrix = standardising(default, len(terms))
    named = np.isin(terms, list(stated))
    lead = default.intercept
    count = 0 if lead is None else np.size(lead.mu)
    if count > 1:
        raise DataError(
            "This model's default cannot be mixed with priors by name. Name every coefficient."
        )
    shrunk = matrix[count:, ~named]
    norms = np.linalg.norm(shrunk, axis=0)
    axes, singular_values, _ = np.linalg.svd(
        shrunk / np.where(norms > 0, norms, 1.0), full_matrices=False
    )
    rank = int(np.sum(singular_values > 10 * RANK_TOLERANCE))
    level = [lead] if lead is not None and rank < np.sum(~named) else []
    names = tuple(term for term in terms if term in stated)
    leads = [*level, *(stated[name] for name in names)]
    rows = np.vstack(
        [matrix[: len(level)], np.eye(len(terms))[named], axes[:, :rank].T @ matrix[count:]]
    )
    first = priors.Normal(
        np.hstack([normal.mu for normal in leads]), np.hstack([normal.sigma for normal in leads])
    )
    return ByTerm(first, default.effect, default.sigma, 0.0, rows, default.nu, terms, names)
