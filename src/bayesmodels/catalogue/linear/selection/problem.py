"""A linear regression under a g-prior, with a prior on which of its terms are in."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.linear import zellner
from bayesmodels.catalogue.linear.selection.enumeration import too_many
from bayesmodels.catalogue.linear.selection.solution import Enumerated
from bayesmodels.catalogue.linear.selection.space import ModelPrior, Space
from bayesmodels.catalogue.linear.selection.submodels import ALIASED, Submodels
from bayesmodels.catalogue.linear.selection.terms import Terms
from bayesmodels.catalogue.linear.selection.weighing import Weighing
from bayesmodels.catalogue.regression.compressed import rounding_error
from bayesmodels.catalogue.regression.default_priors.column_space import column_moments
from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.catalogue.regression.responses import NORMAL
from bayesmodels.catalogue.regression.structure import Structure
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError, EvidenceError, MethodError, counted, listing, suggest
from bayesmodels.priors.base import unusable_prior
from bayesmodels.priors.shrinkage import FLAT_LEVEL
from bayesmodels.problem import Density, Description, Evidence, Objective, Optimum, Sweeps

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.catalogue.linear.selection.sampler import Sampler

MOST_COLUMNS = 2_000


@dataclass(frozen=True, eq=False)
class SelectProblem(Regression):
    model_prior: ModelPrior = "beta-binomial"
    keep: tuple[str, ...] = ()
    omit: tuple[str, ...] = ()
    """Terms that are never in. With `keep`, it singles out one model."""

    entry = "linear"

    @classmethod
    def among(
        cls, data: RegressionData, prior: Any, model_prior: Any, keep: Any, omit: Any = ()
    ) -> Self:
        prior = priors.ZellnerSiow() if prior is None else prior
        if not isinstance(prior, priors.GPrior | priors.ZellnerSiow):
            takes = "ZellnerSiow() or GPrior(g). For other priors use linear.fit and bm.compare"
            raise unusable_prior(prior, "select", takes)
        names = get_args(ModelPrior.__value__)
        if model_prior not in names:
            raise DataError(
                f"There is no model_prior={model_prior!r}. {suggest(model_prior, names)}"
            )
        zellner.require_intercept(data, prior)
        limits.require_at_most(
            "The number of columns to select from", len(data.terms) - 1, MOST_COLUMNS
        )
        terms = Terms.of(data)
        if not terms.names:
            raise DataError("The formula has no terms to select from.")
        keep = tuple(
            name for name, kept in zip(terms.names, terms.named(keep), strict=True) if kept
        )
        problem = cls(data, NORMAL, prior, model_prior=model_prior, keep=keep, omit=tuple(omit))
        if np.ptp(data.y) <= rounding_error(data.y) or problem.compressed.rows < 4:
            why = "is constant" if problem.compressed.rows >= 4 else "has fewer than 4 rows"
            raise DataError(f"The response {data.response!r} {why}, so no term can be weighed.")
        column_moments(data)  # it refuses constant columns
        if (
            not omit
            and (kept := problem.space.widths[problem.space.kept].sum())
            > problem.compressed.rows - 3
        ):
            raise DataError(
                f"The kept terms have {counted(int(kept), 'column')}, which leaves too few of the "
                f"{problem.compressed.rows:,.0f} rows to weigh anything. Keep fewer."
            )
        return problem

    def only(self, model: Array) -> Self:
        """One of the models."""
        names = np.array(self.space.names, dtype=object)
        return replace(self, keep=tuple(names[model]), omit=tuple(names[~model]))

    @cached_property
    def space(self) -> Space:
        terms = Terms.of(self.data)
        kept, omitted = (np.isin(terms.names, list(names)) for names in (self.keep, self.omit))
        omitted, rows = omitted | self._redundant(terms, kept), self.compressed.rows
        return Space(terms.names, terms.owners, terms.needs, kept, omitted, self.model_prior, rows)

    def _redundant(self, terms: Terms, kept: Array) -> Array:
        """Which terms add nothing to the intercept, the kept terms and their own parts.

        An all-zero column is one. The data say nothing of such a term, so if it were weighed, its
        probability would be the prior's, which rises with the number of other terms that matter.
        """
        columns = self.compressed.design[1:, 1:] / self.compressed.yardsticks[1:]

        def beyond(matrix: Array, basis: Array) -> Array:
            axes, sizes, _ = np.linalg.svd(basis, full_matrices=False)
            return matrix - axes[:, sizes > ALIASED] @ (axes[:, sizes > ALIASED].T @ matrix)

        columns = beyond(columns, columns[:, kept[terms.owners]])
        lengths = np.linalg.norm(columns, axis=0)
        for term in np.flatnonzero(terms.needs.any(axis=1)):
            own, parts = terms.owners == term, terms.needs[term][terms.owners]
            lengths[own] = np.linalg.norm(beyond(columns[:, own], columns[:, parts]), axis=0)
        useful = kept | (np.bincount(terms.owners, lengths > ALIASED, len(kept)) > 0)
        return ~useful & ~terms.needs[useful].any(axis=0)

    @cached_property
    def submodels(self) -> Submodels:
        data = self.compressed
        weighing = Weighing(data.rows, zellner.inverse_g(self.prior, data.rows))
        return Submodels(data, self.space, weighing, rounding_error(self.data.y))

    @cached_property
    def sampler(self) -> "Sampler":
        from bayesmodels.catalogue.linear.selection.sampler import Sampler

        return Sampler(self.submodels)

    @cached_property
    def structure(self) -> Structure:
        """That of the model with every term."""
        return zellner.ZellnerStructure.of(self.prior, self.compressed)

    @cached_property
    def exact(self) -> Enumerated | str:
        return too_many(self.space) or Enumerated(self, self.submodels)

    @property
    def gibbs(self) -> Sweeps | str:
        return self.sampler.sweeps if len(self.space.free) else "there is only one model"

    @property
    def density(self) -> Density:
        return Density()

    @cached_property
    def description(self) -> Description:
        data, space = self.data, self.space
        learned: dict[str, tuple[str, ...]] = (
            {"inverse_g": ()} if self.submodels.weighing.rate else {}
        )
        name, equation, remarks = self.wording()
        (largest,) = self.submodels.solve(~space.omitted[None])
        return Description(
            name=name,
            equation=equation,
            variables={"coef": ("term",), "sigma": (), "included": ("candidate",)} | learned,
            n_parameters=int(largest.ranks[0]) + 2,
            coords={"term": data.terms, "candidate": space.names},
            prior=self.prior,
            notes=data.notes + remarks,
            improper=FLAT_LEVEL,
            predicted="Of very many models, it takes the probable ones and a sample of the rest."
            * (len(space.free) > 6),
        )

    def wording(self) -> tuple[str, str, tuple[str, ...]]:
        data, space = self.data, self.space
        equation = f"{data.response} ~ Normal(X coef, sigma), with coef zero for terms not included"
        if not len(space.free):
            return f"{data.response} ~ {space.label(space.kept)}", equation, ()
        remarks: tuple[str, ...] = ()
        if space.most < len(space.free):
            remarks += (
                f"The terms could use up the {space.rows:,.0f} rows, so a model has at most "
                f"{space.most} of those that are not kept.",
            )
        elif (
            collinear := self.compressed.collinear & np.r_[True, ~space.omitted[space.owners]]
        ).sum() > 1:
            remarks += (
                f"The columns {listing(np.array(data.terms)[collinear].tolist())} are collinear, "
                "so the data cannot tell them apart. They share their inclusion and effect.",
            )
        if idle := [name for name in np.array(space.names)[space.omitted] if name not in self.omit]:
            remarks += (
                f"The terms {listing(map(str, idle))} are all zero, or repeat those that a model "
                "with them must have, so they are left out.",
            )
        return f"select {data.formula}", f"{equation}, under a {self.model_prior} prior", remarks

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.linear.selection import model

        return model.build(self.data, self.submodels)

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        """Least squares, if there is one model."""
        if objective == "map" or len(self.space.free):
            raise MethodError(
                "An average over models has no one best point. Use point() for the mean, or "
                "linear.fit for one model."
            )
        submodels, (solved,) = self.submodels, self.submodels.solve(self.space.kept[None])
        centred = np.zeros(len(self.data.terms))
        centred[1 + solved.columns[0]] = solved.slopes[0]
        sigma = np.sqrt(submodels.total * solved.left[0] / self.compressed.rows)
        coef, included = self.compressed.uncentred(centred), self.space.kept.astype(np.int8)
        return Optimum({"coef": coef, "sigma": np.array(sigma), "included": included})

    def estimate_evidence(
        self, method: str, chains: Draws | None, target_se: float, rng: np.random.Generator
    ) -> Evidence:
        if method not in ("auto", "bridge") or not len(self.space.free):
            raise EvidenceError(f"A selection has no evidence by {method!r}. Use evidence().")
        models = None if chains is None else chains["included"].astype(bool)
        return self.sampler.evidence(models, target_se, rng)

    def without(self, term: str) -> Self:
        data = self.data.without(term)
        names = Terms.of(data).names
        keep, omit = (tuple(n for n in each if n in names) for each in (self.keep, self.omit))
        return replace(self, data=data, keep=keep, omit=omit)

    def widened(self, factor: float) -> Self:
        return replace(self, prior=zellner.stated(self.prior, self.compressed.rows).widened(factor))
