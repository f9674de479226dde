"""A linear regression under a g-prior, with a prior on which of its terms are in."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np

from bayesmodels import priors
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.errors import DataError, EvidenceError, MethodError, counted, listing, suggest
from bayesmodels.families.regression.compressed import rounding_error
from bayesmodels.families.regression.default_priors.column_space import column_moments
from bayesmodels.families.regression.linear import zellner
from bayesmodels.families.regression.linear.selection.bayes_factors import SubsetBayesFactors
from bayesmodels.families.regression.linear.selection.enumeration import too_many
from bayesmodels.families.regression.linear.selection.solution import EnumeratedModels
from bayesmodels.families.regression.linear.selection.space import ModelPrior, ModelSpace
from bayesmodels.families.regression.linear.selection.submodels import ALIASED, Submodels
from bayesmodels.families.regression.linear.selection.terms import CandidateTerms
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.responses import NORMAL
from bayesmodels.families.regression.structure import Structure
from bayesmodels.priors.base import unusable_prior
from bayesmodels.priors.shrinkage import FLAT_LEVEL
from bayesmodels.problem import (
    Density,
    Description,
    Evidence,
    Objective,
    Optimum,
    Sweeps,
    Unavailable,
)

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.families.regression.linear.selection.sampler import SubsetSampler

MOST_COLUMNS = 2_000
"""The most columns to select from. The sampler's arrays grow as the square of their number."""
FEWEST_ROWS = 4
"""The intercept, the noise and one slope take a row each, and one more is needed to weigh the slope."""
FEW_TERMS = 6
"""So few free terms make 64 models, all of which a predictive score always averages over."""
SAMPLED_MODELS = "Of very many models, it takes the probable ones and a sample of the rest."


@dataclass(frozen=True, eq=False)
class SelectProblem(Regression):
    """A regression on the largest model's columns, averaged over the subsets of its terms."""

    model_prior: ModelPrior = "beta-binomial"
    keep: tuple[str, ...] = ()
    """The terms that are in every model."""
    omit: tuple[str, ...] = ()
    """The terms that are in no model. With `keep`, it singles out one."""

    entry = "linear"

    @classmethod
    def among(
        cls,
        data: RegressionData,
        prior: object,
        model_prior: Any,
        keep: Iterable[str] | str | None,
        omit: Iterable[str] = (),
    ) -> Self:
        """Check the options of `linear.select` against the rows, and return the problem."""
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
        terms = CandidateTerms.of(data)
        if not terms.names:
            raise DataError("The formula has no terms to select from.")
        keep = tuple(
            name for name, kept in zip(terms.names, terms.named(keep), strict=True) if kept
        )
        problem = cls(data, NORMAL, prior, model_prior=model_prior, keep=keep, omit=tuple(omit))
        if np.ptp(data.y) <= rounding_error(data.y) or problem.compressed.rows < FEWEST_ROWS:
            why = (
                "is constant"
                if problem.compressed.rows >= FEWEST_ROWS
                else f"has fewer than {FEWEST_ROWS} rows"
            )
            raise DataError(f"The response {data.response!r} {why}, so no term can be weighed.")
        column_moments(data)  # it refuses constant columns
        kept_columns = problem.space.widths[problem.space.kept].sum()
        if not omit and problem.compressed.rows - kept_columns < FEWEST_ROWS - 1:
            raise DataError(
                f"The kept terms have {counted(int(kept_columns), 'column')}, which leaves too few of the "
                f"{problem.compressed.rows:,.0f} rows to weigh anything. Keep fewer."
            )
        return problem

    def only(self, model: Array) -> Self:
        """Return the problem of one model, which is a boolean for each term."""
        names = np.array(self.space.names, dtype=object)
        return replace(self, keep=tuple(names[model]), omit=tuple(names[~model]))

    @cached_property
    def space(self) -> ModelSpace:
        """The models that are weighed, and their prior."""
        terms = CandidateTerms.of(self.data)
        kept, omitted = (np.isin(terms.names, list(names)) for names in (self.keep, self.omit))
        omitted, rows = omitted | self._redundant(terms, kept), self.compressed.rows
        return ModelSpace(
            terms.names, terms.term_of_column, terms.needs, kept, omitted, self.model_prior, rows
        )

    def _redundant(self, terms: CandidateTerms, kept: Array) -> Array:
        """Return whether each term adds nothing to the intercept, the kept terms and its own parts.

        An all-zero column is such a term. The data say nothing of it, so if it were weighed, its
        probability would be the prior's, which rises with the number of other terms that matter.
        """
        columns = self.compressed.design[1:, 1:] / self.compressed.yardsticks[1:]

        def residuals(matrix: Array, basis: Array) -> Array:
            axes, singular_values, _ = np.linalg.svd(basis, full_matrices=False)
            return matrix - axes[:, singular_values > ALIASED] @ (
                axes[:, singular_values > ALIASED].T @ matrix
            )

        columns = residuals(columns, columns[:, kept[terms.term_of_column]])
        lengths = np.linalg.norm(columns, axis=0)
        for term in np.flatnonzero(terms.needs.any(axis=1)):
            columns_of_term, parts = (
                terms.term_of_column == term,
                terms.needs[term][terms.term_of_column],
            )
            lengths[columns_of_term] = np.linalg.norm(
                residuals(columns[:, columns_of_term], columns[:, parts]), axis=0
            )
        useful = kept | (np.bincount(terms.term_of_column, lengths > ALIASED, len(kept)) > 0)
        return ~useful & ~terms.needs[useful].any(axis=0)

    @cached_property
    def submodels(self) -> Submodels:
        """The least-squares fits and Bayes factors of any of the models."""
        data = self.compressed
        bayes_factors = SubsetBayesFactors(data.rows, zellner.inverse_g(self.prior, data.rows))
        return Submodels(data, self.space, bayes_factors, rounding_error(self.data.y))

    @cached_property
    def sampler(self) -> "SubsetSampler":
        """The sampler of models. It is imported only here, as it loads compiled code."""
        from bayesmodels.families.regression.linear.selection.sampler import SubsetSampler

        return SubsetSampler(self.submodels)

    @cached_property
    def structure(self) -> Structure:
        """The prior of the model that has every term."""
        return zellner.ZellnerStructure.of(self.prior, self.compressed)

    @cached_property
    def exact(self) -> EnumeratedModels | Unavailable:
        return too_many(self.space) or EnumeratedModels(self, self.submodels)

    @property
    def gibbs(self) -> Sweeps | Unavailable:
        return (
            self.sampler.sweeps if len(self.space.free) else Unavailable("there is only one model")
        )

    @property
    def density(self) -> Density:
        return Density()

    @cached_property
    def description(self) -> Description:
        data, space = self.data, self.space
        learned: dict[str, tuple[str, ...]] = (
            {"inverse_g": ()} if self.submodels.bayes_factors.g_rate else {}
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
            predicted=SAMPLED_MODELS if len(space.free) > FEW_TERMS else "",
        )

    def wording(self) -> tuple[str, str, tuple[str, ...]]:
        """Return the model's name, its equation, and notes on terms that the rows cannot weigh."""
        data, space = self.data, self.space
        equation = f"{data.response} ~ Normal(X coef, sigma), with coef zero for terms not included"
        if not len(space.free):
            return f"{data.response} ~ {space.label(space.kept)}", equation, ()
        remarks: tuple[str, ...] = ()
        collinear = self.compressed.collinear & np.r_[True, ~space.omitted[space.term_of_column]]
        if space.max_size < len(space.free):
            remarks += (
                f"The terms could use up the {space.rows:,.0f} rows, so a model has at most "
                f"{space.max_size} of those that are not kept.",
            )
        elif collinear.sum() > 1:
            remarks += (
                f"The columns {listing(np.array(data.terms)[collinear].tolist())} are collinear, "
                "so the data cannot tell them apart. They share their inclusion and effect.",
            )
        if redundant := [
            name for name in np.array(space.names)[space.omitted] if name not in self.omit
        ]:
            remarks += (
                f"The terms {listing(map(str, redundant))} are all zero, or repeat those that a model "
                "with them must have, so they are left out.",
            )
        return f"select {data.formula}", f"{equation}, under a {self.model_prior} prior", remarks

    def build(self) -> "pm.Model":
        from bayesmodels.families.regression.linear.selection import model

        return model.build(self.data, self.submodels)

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        """Return least squares if there is only one model, and otherwise refuse."""
        if objective == "map" or len(self.space.free):
            raise MethodError(
                "An average over models has no one best point. Use point() for the mean, or "
                "linear.fit for one model."
            )
        submodels, (solved,) = self.submodels, self.submodels.solve(self.space.kept[None])
        centred = np.zeros(len(self.data.terms))
        centred[1 + solved.columns[0]] = solved.slopes[0]
        sigma = np.sqrt(submodels.total_squares * solved.unexplained[0] / self.compressed.rows)
        coef, included = self.compressed.uncentred(centred), self.space.kept.astype(np.int8)
        return Optimum({"coef": coef, "sigma": np.array(sigma), "included": included})

    def estimate_evidence(
        self, method: str, chains: Draws | None, target_se: float, rng: np.random.Generator
    ) -> Evidence:
        """Estimate the evidence by bridge sampling over the models."""
        if method not in ("auto", "bridge") or not len(self.space.free):
            raise EvidenceError(f"This evidence cannot be computed by {method!r}. Use evidence().")
        models = None if chains is None else chains["included"].astype(bool)
        return self.sampler.evidence(models, target_se, rng)

    def without(self, term: str) -> Self:
        """Return the selection among the other terms."""
        data = self.data.without(term)
        names = CandidateTerms.of(data).names
        keep, omit = (
            tuple(name for name in listed if name in names) for listed in (self.keep, self.omit)
        )
        return replace(self, data=data, keep=keep, omit=omit)

    def widened(self, factor: float) -> Self:
        return replace(self, prior=zellner.stated(self.prior, self.compressed.rows).widened(factor))
