"""A regression: a design, a prior and a response family, bound to rows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression import further_priors, notes
from bayesmodels.catalogue.regression.compressed import Compressed, compress
from bayesmodels.catalogue.regression.default_priors.defaults import Defaults, coefficient_names
from bayesmodels.catalogue.regression.predictors import (
    VARIABLES,
    LinearPredictor,
    arguments_at,
    distinct_rows,
)
from bayesmodels.catalogue.regression.priors import shrinkage
from bayesmodels.catalogue.regression.responses import Response
from bayesmodels.catalogue.regression.responses.arithmetic import NUMPY
from bayesmodels.catalogue.regression.responses.mixtures import IndicatorMixture
from bayesmodels.catalogue.regression.scaled_variables import ScaledVariables
from bayesmodels.catalogue.regression.solvers import optima
from bayesmodels.catalogue.regression.solvers import streamed_surface as streamed
from bayesmodels.catalogue.regression.solvers.coordinates import (
    RegressionCoordinates,
    WhitenedPredictor,
)
from bayesmodels.catalogue.regression.solvers.surface import PosteriorSurface, starting_points
from bayesmodels.catalogue.regression.structure import Structure, by_name, completed, structure_of
from bayesmodels.core.arrays import Array, Draws, Point, Rows, blocks, count_draws
from bayesmodels.data.new_rows import new_observations, rows_to_predict
from bayesmodels.data.outcomes import recorded
from bayesmodels.data.regression import RegressionData
from bayesmodels.data.streamed_rows import StreamedRows
from bayesmodels.errors import DataError, listing
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.priors.named import Hyper, require_hyper
from bayesmodels.problem import (
    Density,
    Description,
    Objective,
    Observed,
    Optimum,
    Predictive,
    Problem,
    independent_rows,
)

if TYPE_CHECKING:
    import pymc as pm

MOST_LOG_OFFSET = 100.0
EVIDENCE_REMARK = "Evidence is under priors.TermScales(); estimates are under the wide prior."


@dataclass(frozen=True, eq=False)
class Regression(Problem):
    data: RegressionData
    response: Response
    prior: Any
    anchor: priors.Standardized | None = None
    """For a `Ridge`: the default prior, which supplies whatever that is silent about."""
    hyper: Hyper = "integrate"
    centers: Mapping[str, Array] = field(default_factory=dict)
    """As `further_priors.centers_of` gave them for the rows first fitted. They are part of the prior."""
    evidence_model: "Callable[[Regression], Regression] | None" = None
    """If the user stated no prior: it puts this model under the default prior for evidence."""

    entry = "glm"

    @classmethod
    def checked(
        cls,
        data: RegressionData,
        family: Response,
        prior: Any,
        hyper: Hyper = "integrate",
        *,
        defaults: Defaults | None = None,
        centers: Mapping[str, Array] | None = None,
    ) -> Self:
        """The problem, with its rows checked and its prior completed."""
        require_hyper(hyper)
        if not isinstance(data, StreamedRows):  # those were checked as they were read
            check_rows(data, family)
        defaults = defaults or family.default_priors(data)
        prior, further = further_priors.split_prior(prior, data, family)
        prior, anchor = completed(prior, family, defaults, cls.entry), None
        if isinstance(ridge := by_name(prior)["coef"], priors.Ridge):
            if family.outcome == "unordered":
                raise DataError("Ridge would favour the first category. Use prior='shrinkage'.")
            silent = data.has_intercept or ridge.noise_precision is None
            anchor = (
                defaults.shrinkage if silent else priors.Standardized(None, 1.0, None, 0.0, 1.0)
            )
        centers = further_priors.centers_of(data, family) if centers is None else centers
        problem = cls(data, family, prior | further if further else prior, anchor, hyper, centers)
        problem.refuse_improper_posterior()
        return problem

    # What it is made of

    @property
    def family(self) -> str:
        return self.response.name

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the elements of `coef`."""
        return coefficient_names(self.data, self.response.outcome)

    @property
    def compressed(self) -> Compressed:
        return compress(self.data)

    @cached_property
    def structure(self) -> Structure:
        return structure_of(self.prior, self.anchor, self.response, len(self.terms))

    @cached_property
    def predictors(self) -> list[LinearPredictor]:
        data, slopes = self.data, {part: center[1:] for part, center in self.centers.items()}
        copies = len(data.levels or ()) - 1 if self.response.outcome == "unordered" else 1
        found = [
            LinearPredictor("mean", self.terms, self.structure.coef, slopes.get("mean"), copies)
        ]
        for part in further_priors.further_parts(data, self.response):
            terms, prior = data.part(part).terms[part in slopes :], self.prior[VARIABLES[part]]
            if isinstance(prior, priors.Standardized):
                prior = shrinkage(prior, len(terms))
            else:
                prior.require_shape((len(terms),), VARIABLES[part])
            found.append(LinearPredictor(part, terms, prior, slopes.get(part)))
        return [predictor for predictor in found if predictor.terms]

    @cached_property
    def coordinates(self) -> RegressionCoordinates:
        frames = [
            WhitenedPredictor.of(each, compress(self.data.part(each.part)))
            for each in self.predictors
        ]
        if self.response.outcome != "ordered":
            return RegressionCoordinates(self.response, frames, self.structure)
        counts = self.prior["cutpoints"].array("a", (len(self.data.levels or ()),), "cutpoints")
        return RegressionCoordinates(
            self.response, frames, self.structure, counts, self.centers["mean"][0]
        )

    @cached_property
    def merged(self) -> RegressionData:
        """The data with repeated rows as one, with a weight."""
        if isinstance(self.data, StreamedRows):
            return streamed.all_rows(self.data)
        first, kind = self._distinct_rows
        if len(first) == len(kind):
            return self.data
        return replace(self.data.take(first), weights=np.bincount(kind, self.data.frequencies))

    @cached_property
    def surface(self) -> PosteriorSurface:
        if isinstance(self.data, StreamedRows):
            return streamed.surface(self.coordinates, self.data)
        likelihood = self.coordinates.likelihood(self.merged)
        starts = starting_points(self.coordinates, likelihood, self.merged)
        return PosteriorSurface(self.coordinates, likelihood, starts)

    # The contract

    @cached_property
    def description(self) -> Description:
        data, structure = self.data, self.structure
        tuned = [scale.name for scale in structure.learned if self.hyper != "integrate"]
        improper = [name for name in structure.improper if name not in tuned]
        shown = [*structure.own, *(scale.name for scale in structure.scales if scale.shown)]
        variables: dict[str, tuple[str, ...]] = {p.variable: (p.dim,) for p in self.predictors}
        coords = {p.dim: p.terms for p in self.predictors}
        caption, levels = data.coding.caption if data.coding else "", data.levels or ()
        if self.response.outcome == "ordered":
            variables["cutpoints"] = ("cutpoint",)
            coords["cutpoint"] = tuple(f"{a}|{b}" for a, b in pairwise(levels))
        elif levels:
            caption = f"against {levels[0]!r}"
        ranks = (
            p.copies * (compress(data.part(p.part)).rank - (p.center is not None))
            for p in self.predictors
        )
        name, equation, remarks = self.wording()
        return Description(
            name=name,
            equation=equation,
            variables=variables | dict.fromkeys(shown, ()),
            n_parameters=sum(ranks) + len(structure.free) + len(coords.get("cutpoint", ())),
            coords=coords,
            prior=self.prior,
            caption=caption,
            notes=data.notes + remarks,
            no_evidence=f"the prior of {listing(improper)} is improper" if improper else "",
            tuned=" and ".join(tuned),
        )

    @cached_property
    def for_evidence(self) -> "Regression":
        return self.evidence_model(self) if self.evidence_model else self

    @property
    def evidence_remark(self) -> str:
        return EVIDENCE_REMARK if self.evidence_model else ""

    def wording(self) -> tuple[str, str, tuple[str, ...]]:
        """The name, the equation, and what to say of the columns and the prior."""
        data, family = self.data, self.response
        is_default = isinstance(by_name(self.prior)["coef"], priors.Whitened)
        remarks = notes.undetermined(data, not is_default)
        shifts = [name for name in ("offset", "exposure") if name in data.sources]
        eta = " + ".join(["X coef", *shifts]).replace("exposure", "log(exposure)")
        inverse = family.link.inverse_name if len(family.links) > 1 else ""
        equation = f"{data.response} ~ {family.equation.format(eta=eta, inverse=inverse)}"
        if family.has_zeros:
            equation += ", with log odds Z zeros_coef for the 0"
        if "noise" in self.centers:
            equation += f", with {family.own_names[0]} times exp((N - mean N) noise_coef)"
        if self.anchor and self.anchor.intercept:
            equation += f", with {self.anchor.intercept} for X coef at the mean of X"
        if self.anchor and not family.has_sigma and self.prior["coef"].noise_precision:
            remarks += (f"Ridge's noise_precision is not used: {self.family} has no such noise.",)
        if family.discrete and len(data.terms) < data.n_cases and self.separation:
            remarks += (f"Only a prior keeps the coefficients finite, as {self.separation}.",)
        link = [family.link_name] * (family.link_name != family.links[0])
        sides = [f"{part} ~ {data.part_formula(part)}" for part in data.parts]
        kind = f" ({', '.join([self.family, *link, *shifts, *sides])})" * (self.entry == "glm")
        return data.formula + kind, equation, remarks

    @cached_property
    def observed(self) -> Observed:
        data, family = self.data, self.response
        if isinstance(data, StreamedRows):
            return streamed.observed(data, family)
        cases = slice(None) if data.weights is None else data.cases
        y, trials = data.y[cases, None], None if data.trials is None else data.trials[cases]
        masses = (y[:, 0] == 0) & (family.has_zeros and not family.discrete)
        rows = Observed(
            y,
            data.index[cases],
            (data.response,),
            family.discrete,
            trials=trials,
            discrete_cells=int(masses.sum()),
        )
        if data.levels:
            return replace(rows, values=recorded(y, data.levels), modelled=y)
        if family.discrete or data.raw is None or data.log_jacobian is None:
            return rows
        jacobian = np.where(masses, 0.0, data.log_jacobian[cases])
        return replace(rows, values=data.raw[cases, None], log_jacobian=jacobian, modelled=y)

    @property
    def repeats(self) -> tuple[Array, Array]:
        first, kind = self._distinct_rows
        if self.data.weights is None:
            return first, kind
        return np.searchsorted(self.data.cases, first), kind[self.data.cases]

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.regression import model
        from bayesmodels.symbolic.transforms import Whitening

        if isinstance(self.data, StreamedRows):
            return self.with_data(self.merged).build()
        self.refuse_improper_posterior()
        frames, start = optima.transforms(self.surface), optima.starts(self.surface)[0]
        whitened = {name: Whitening(start[name], *frame) for name, frame in frames.items()}
        return model.build(self, whitened, start)

    def scaled_variables(self) -> ScaledVariables | None:
        """Under `priors.TermScales`, what adds the coefficients and scales to the PyMC model."""
        return None

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        some = self.data.take(rows if self.data.weights is None else self.data.cases[rows])
        return self.response.log_density(some.y, *self._arguments(draws, some))

    def joint_log_likelihood(self, draws: Draws) -> Array:
        if isinstance(self.data, StreamedRows):
            bare = replace(self, data=self.data.no_rows)
            return self.data.over(lambda rows: bare.with_data(rows).joint_log_likelihood(draws))
        total, rows = np.zeros(count_draws(draws)), self.merged
        for part in blocks(len(rows.y), count_draws(draws)):
            some = rows.take(part)
            total += (
                self.response.log_density(some.y, *self._arguments(draws, some)) @ some.frequencies
            )
        return total

    def predictive(
        self,
        draws: Draws,
        new: Any = None,
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
    ) -> Predictive:
        rows = self.rows_at(new, offset=offset, exposure=exposure, trials=trials)
        note = notes.extrapolation(self.data, rows)
        if not rows.levels:
            return independent_rows(
                rows.index,
                rows.response,
                lambda some, part: self.distribution(some, rows.take(part)),
                draws,
                note,
            )
        # Whether it is each of the levels, so that the means are their probabilities.
        return Predictive(
            rows.index,
            tuple(map(str, rows.levels)),
            lambda part: IndicatorMixture.of(self.mean_response(draws, rows.take(part))),
            lambda rng: np.eye(len(rows.levels or ()), dtype=int)[
                self.distribution(draws, rows).sample(rng)
            ],
            True,
            note,
        )

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        data = self.data
        return self.distribution(
            draws, data if data.weights is None else data.take(data.cases)
        ).sample(rng)

    @property
    def density(self) -> Density:
        def log_likelihood(built: "pm.Model") -> Any:
            from bayesmodels.catalogue.regression import model

            return model.log_likelihood(built, self)

        return Density(
            log_likelihood=log_likelihood,
            starts=self.starts,
            cost=lambda: len(self.merged.y) * (self.response.row_cost + len(self.terms)),
            batched=lambda: self.surface.batched(),
        )

    def starts(self, count: int, rng: np.random.Generator) -> Sequence[Point]:
        return optima.starts(self.surface)

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        if objective == "map":
            return optima.posterior_mode(self.surface)
        designs = [self.data.part(each.part) for each in self.predictors]
        return optima.maximum_likelihood(self.surface, designs, self.separation)

    def read(
        self,
        new: Any,
        y: Any = None,
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
        weights: Any = None,
    ) -> RegressionData:
        rows = new_observations(
            self.data, new, y, offset=offset, exposure=exposure, trials=trials, weights=weights
        )
        check_rows(rows, self.response)
        return rows

    def widened(self, factor: float) -> Self:
        def wider(name: str, prior: Any) -> Any:
            return (
                prior.widened(factor)
                if name.endswith("coef") and not isinstance(prior, str)
                else prior
            )

        parts = {name: wider(name, each) for name, each in by_name(self.prior).items()}
        prior = parts if isinstance(self.prior, Mapping) else parts["coef"]
        return replace(self, prior=prior, anchor=self.anchor and self.anchor.widened(factor))

    # Any rows

    def rows_at(self, new: Any = None, **per_row: Any) -> RegressionData:
        """The user's new inputs or, given none, the fitted rows."""
        return rows_to_predict(self.data, new, **per_row)

    def draws_for(self, draws: Draws, rows: RegressionData) -> Draws:
        """The draws by which to predict these rows."""
        return draws

    def population(self, held: Collection[str], linear: bool) -> list[tuple[float, "Regression"]]:
        """Weighted models whose mean responses average to the population's, given the `held` inputs."""
        return [(1.0, self)]

    def over_new_groups(self, rows: RegressionData) -> list[tuple[float, "Regression"]]:
        """Weighted models that integrate out the effect of any group that is new in these rows."""
        return [(1.0, self)]

    def mean_response(self, draws: Draws, rows: RegressionData | None = None) -> Array:
        """(draws, rows) or, for categories, the probability of each along a last axis."""
        return self.response.mean(*self._arguments(draws, rows or self.data))

    def distribution(self, draws: Draws, rows: RegressionData | None = None) -> Mixture:
        """With a component for each draw. Categories are positions among the levels."""
        return self.response.distribution(*self._arguments(draws, rows or self.data))

    def without(self, term: str) -> Self:
        """The model that the same call would fit to these rows without a term."""
        data, prior = self.smaller(term)
        smaller = self.checked(data, self.response, prior, self.hyper)
        return replace(smaller, evidence_model=self.evidence_model)

    def smaller(self, term: str) -> tuple[RegressionData, Any]:
        """Its data, and its prior as a user would state it."""
        data, stated = self.data.without(term), dict(by_name(self.prior))
        coef, names = stated["coef"], coefficient_names(data, self.response.outcome)
        stated["coef"] = further_priors.restricted(coef, self.terms, names)
        if "zeros_coef" in stated and "zeros" not in data.parts:
            stated["zeros_coef"] = further_priors.restricted(
                stated["zeros_coef"], self.data.terms, data.terms
            )
        if isinstance(coef, priors.Standardized) and coef.sigma:
            stated["sigma"] = coef.sigma
        is_joint = not isinstance(self.prior, Mapping) and not isinstance(coef, priors.Standardized)
        prior = (
            stated["coef"] if is_joint else {name: each for name, each in stated.items() if each}
        )
        return data, prior

    # Posteriors that do not exist

    def refuse_improper_posterior(self) -> None:
        spread, improper = self.structure.spread, self.structure.improper
        # The likelihood stays above zero as the weights vanish, so it cannot mend their prior.
        if spread and spread.name in improper and self.hyper == "integrate":
            raise DataError(
                f"With an improper prior for {spread.name!r} the posterior is improper. Give it a "
                "proper one, such as priors.Gamma(1, 1)."
            )
        if "coef" not in improper:
            return
        collinear = np.array(self.data.terms)[self.compressed.collinear].tolist()
        why = f"the columns {listing(collinear)} are constant, collinear or more than the rows"
        if collinear or (why := self.separation):
            raise DataError(
                f"With a flat prior the posterior is improper, as {why}. Leave some columns out, "
                "or use a proper prior, such as the default."
            )

    @cached_property
    def separation(self) -> str:
        """Why the likelihood has no maximum in the coefficients of the mean, if it has none."""
        if isinstance(self.data, StreamedRows) and self.data.separation is not None:
            return self.data.separation
        if not (self.response.discrete or self.response.has_zeros) or not (
            terms := self.surface.separating
        ):
            return ""
        if np.ptp(self.data.y) == 0:
            return f"every value of {self.data.response!r} is the same"
        return f"{listing(terms)} can predict some outcomes with certainty (separation)"

    @cached_property
    def _distinct_rows(self) -> tuple[Array, Array]:
        return distinct_rows(self.data)

    def _arguments(
        self, draws: Draws, rows: RegressionData, shifts: Mapping[str, Array] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        own = {name: draws[name][:, None] for name in self.response.own_names}
        return arguments_at(self.response, self.predictors, {**draws, **own}, rows, NUMPY, shifts)


def check_rows(data: RegressionData, family: Response) -> None:
    """Refuse a response or an offset that does not suit the family."""
    family.check(data)
    if family.link_name != "identity" and data.offset is not None:
        if (largest := np.abs(data.offset).max()) > MOST_LOG_OFFSET:
            raise DataError(
                f"The offset reaches {largest:g}, and it is added on the log scale. For an "
                "exposure, pass its log, or pass it as exposure=."
            )
