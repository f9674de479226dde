"""The priors of `priors.TermScales` in NumPy, over the standardised coefficients of all predictors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.groups.covariance import SeparateCovariance
from bayesmodels.families.regression.groups.terms import GroupTerm
from bayesmodels.families.regression.predictors import LinearPredictor
from bayesmodels.families.regression.responses import Response
from bayesmodels.families.regression.term_scales.conditionals import shrinkage_of
from bayesmodels.families.regression.term_scales.scaling import Scaling, log_half_cauchy

UNSCALED = -1
"""This takes the place of a term's number for a coefficient with a fixed prior, such as a level."""
LEAST_REFERENCE = -1e10
"""A lower log density could not be taken out again without rounding error.

It is that of an sd which is 100,000 times a large effect, where the posterior has no mass.
"""


@dataclass(frozen=True, eq=False)
class ScaledPrior:
    """The prior of the standardised coefficients b, and of the scales of terms and groups.

    A `nuisance` argument has shape (points, nuisance), as described in `conditionals`. The
    *reference* prior is the fixed normal one under which the usual solvers run.
    """

    scaling: Scaling
    family: Response
    predictors: Sequence[LinearPredictor]
    groups: Sequence[GroupTerm]

    @cached_property
    def owners(self) -> Array:
        """The number of the term that each standardised coefficient belongs to."""
        terms, owners = self.scaling.terms, []
        for predictor in self.predictors:
            owners += [UNSCALED] * shrinkage_of(predictor.prior).leading
            for place, term in enumerate(terms):
                if term.part == predictor.part:
                    owners += [place] * term.width
        return np.array(owners, dtype=int)

    @cached_property
    def starts(self) -> Array:
        """The position of each term's first coefficient."""
        return np.array([np.argmax(self.owners == t) for t in range(len(self.scaling.terms))], int)

    @cached_property
    def widest(self) -> slice:
        """The positions of the coefficients of the term that has most."""
        widths = [term.width for term in self.scaling.terms]
        start = int(self.starts[np.argmax(widths)]) if widths else 0
        return slice(start, start + max(widths, default=0))

    @cached_property
    def reference(self) -> tuple[Array, Array]:
        """The mean and the sd of each coefficient under the reference prior."""
        means, sds = [np.empty(0)], [np.empty(0)]
        for prior in (shrinkage_of(predictor.prior) for predictor in self.predictors):
            means += [prior.lead_mean, np.zeros(prior.shrunk)]
            sds += [prior.lead_sd, np.full(prior.shrunk, prior.spread.fixed_sd)]
        return np.concatenate(means), np.concatenate(sds)

    def sds(self, log_sds: Array) -> Array:
        """Spread (points, terms) log sds over the coefficients, as sds. Shape (points, coefficients)."""
        sds = np.tile(self.reference[1], (len(log_sds), 1))
        scaled = self.owners != UNSCALED
        sds[:, scaled] = np.exp(log_sds)[:, self.owners[scaled]]
        return sds

    def unit(self, part: str, nuisance: Array) -> Array:
        """Return the sd at tau = 1 of a term in this part. Shape (points,)."""
        params = {
            name: np.exp(nuisance[:, i]) for i, name in enumerate(self.family.parameter_names)
        }
        return np.broadcast_to(self.scaling.unit(part, self.family, params, float), len(nuisance))

    def log_units(self, nuisance: Array) -> Array:
        """Return the log of each term's sd at tau = 1. Shape (points, terms)."""
        by_part = {p.part: np.log(self.unit(p.part, nuisance)) for p in self.predictors}
        columns = [by_part[term.part] for term in self.scaling.terms]
        return np.reshape(columns, (len(columns), len(nuisance))).T

    @cached_property
    def group_places(self) -> list[Array]:
        """For each group term or smooth, where the logs of its scales are in a nuisance point."""
        sizes = [len(self.family.parameter_names), *(term.covariance.size for term in self.groups)]
        return [
            start + np.arange(len(self.scaling.group_units[term.design.name]))
            for start, term in zip(np.cumsum(sizes), self.groups, strict=False)
        ]

    def log_ratio_of_groups(self, nuisance: Array) -> Array:
        """Return the log of this prior over the reference prior, for the scales of groups and smooths."""
        total = np.zeros(len(nuisance))
        for term, places in zip(self.groups, self.group_places, strict=True):
            logs, covariance = nuisance[:, places], term.covariance
            usual = (
                covariance.sd
                if isinstance(covariance, SeparateCovariance)
                else priors.HalfNormal(1.0)
            )
            assert isinstance(usual, priors.ScalarPrior)
            units = np.outer(
                self.unit(term.design.part, nuisance), self.scaling.group_units[term.design.name]
            )
            reference = usual.log_density(np.exp(logs)) + logs
            ratios = log_half_cauchy(logs - np.log(units)) - reference
            total += np.where(reference > LEAST_REFERENCE, ratios, -np.inf).sum(axis=1)
        return total
