"""A fitted regression with group effects or smooths, and the tables and plots of its groups."""

from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import blocks
from bayesmodels.core.records import record
from bayesmodels.errors import DataError, listing, suggest
from bayesmodels.families.regression.answers import smooths
from bayesmodels.families.regression.answers.averages import Averages, Over
from bayesmodels.families.regression.answers.data_units import Scale
from bayesmodels.families.regression.answers.finding import Pictures
from bayesmodels.families.regression.answers.fit import RegressionFit
from bayesmodels.families.regression.answers.mean_response import MeanResponse
from bayesmodels.families.regression.groups.information import unpooling
from bayesmodels.families.regression.groups.problem import GroupedRegression
from bayesmodels.families.regression.groups.terms import GroupTerm
from bayesmodels.reports.findings import Finding, joined
from bayesmodels.reports.question import OPEN_QUESTION, Question
from bayesmodels.results import summary
from bayesmodels.results.estimates import captioned, estimates

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NORMAL_ROW_COST = 100.0
"""Roughly the nanoseconds, at one draw, to leave a row out with its group's effect integrated out."""
QUADRATURE_ROW_COST = 1000.0
"""The same where that integral needs quadrature."""


@record()
class GroupedFit(RegressionFit):
    """A fitted regression with group effects or smooths."""

    problem: GroupedRegression

    def group_effects(self, name: str | None = None, prob: float = 0.95) -> pd.DataFrame:
        """How far each group is from the population's coefficients.

        Parameters
        ----------
        name
            The grouping, if there are several.
        prob
            The mass of the interval.

        Returns
        -------
        pandas.DataFrame
            `mean`, `sd`, `lower`, `upper` and the group's `rows`, by level and term.

        Examples
        --------
        >>> rows = {"g": list("aabbcc"), "y": [1.0, 1.1, 5.0, 5.1, 9.0, 9.1]}
        >>> bm.linear.fit("y ~ (1 | g)", rows, random_seed=1).group_effects()["mean"].idxmax()
        ('c', 'Intercept')
        """
        term, data = self._grouping(name), self.problem.data
        draws = self.posterior.draws[term.effect].reshape(-1, term.size)
        levels = [term.design.levels, term.design.terms]
        index = pd.MultiIndex.from_product(levels, names=[term.design.name, "term"])
        table = pd.concat(
            [estimates(draws[:, part], index[part], prob) for part in blocks(term.size, len(draws))]
        )
        rows = np.bincount(np.asarray(data.random_rows[term.place].codes), data.weights, term.count)
        table["rows"] = rows.astype(int).repeat(term.width)
        return captioned(table, "", self.diagnostics.ok)

    def plot_groups(self, name: str | None = None) -> "Figure":
        """Each group's effects, beside what its own rows alone would give: the shrinkage.

        Parameters
        ----------
        name
            The grouping, if there are several.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> rows = {"g": list("aabbcc"), "y": [1.0, 1.1, 5.0, 5.1, 9.0, 9.1]}
        >>> len(bm.linear.fit("y ~ (1 | g)", rows, random_seed=1).plot_groups().axes)
        1
        """
        from bayesmodels.reports.groups import shrinkage_figure

        term = self._grouping(name)
        table = self.group_effects(term.design.name)
        ends = table[["lower", "mean", "upper"]].to_numpy().reshape(term.count, term.width, 3)
        point = {variable: np.asarray(value) for variable, value in self.point().items()}
        is_linear = self.problem.response.link_name == "identity"
        unpooled = point[term.effect] + unpooling(
            term, *self.problem.derivatives(term, point), is_linear
        )
        return shrinkage_figure(
            term.design.name, term.design.levels, term.design.terms, ends, unpooled
        )

    def smooths(self) -> pd.DataFrame:
        """How much each smooth bends, as its effective degrees of freedom.

        Returns
        -------
        pandas.DataFrame
            By smooth, its `edf`, which is 1 for a straight line and 2 for a plane, and the `most` that
            its knots allow. If the two are close, give it more with `k=`.

        Examples
        --------
        >>> x = np.linspace(0, 6, 100)
        >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.2, 100)
        >>> bool(4 < bm.linear.fit("y ~ s(x)", {"x": x, "y": y}, random_seed=1).smooths().edf.item() < 10)
        True
        """
        return captioned(self._degrees_of_freedom.copy(), "", self.diagnostics.ok)

    def plot_smooth(self, name: str | None = None) -> "Figure":
        """One smooth with its 95% band or, for a surface, beside the width of that.

        Parameters
        ----------
        name
            As `smooths()` lists it, such as "s(lon, lat)", if there are several.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> x = np.linspace(0, 6, 100)
        >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.2, 100)
        >>> bm.linear.fit("y ~ s(x)", {"x": x, "y": y}, random_seed=1).plot_smooth().axes[0].get_xlabel()
        'x'
        """
        terms = {term.design.name: term for term in self._smooths}
        if not terms:
            raise DataError("This fit has no smooth. Add one to the formula, as in s(x).")
        if name is None and len(terms) == 1:
            (name,) = terms
        if name not in terms:
            raise DataError(
                f"Name one of the smooths {listing(terms)}. {suggest(name, terms) if name else ''}".strip()
            )
        (draw,) = self._smooth_picture(terms[name]).values()
        return draw()

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the data, and how much each smooth bends."""
        edfs = self._degrees_of_freedom.edf.dropna()
        if edfs.empty:
            return super().notes
        listed = joined((f"{edf:.1f} for {name}" for name, edf in edfs.items()), len(edfs))
        return (*super().notes, f"The effective degrees of freedom are {listed}.")

    @cached_property
    def _degrees_of_freedom(self) -> pd.DataFrame:
        point, rows = self.point() if self._smooths else {}, {}
        for term in self._smooths:
            edf = smooths.degrees_of_freedom(self.problem, term, self.posterior.draws, point)
            rows[term.design.name] = edf, term.count + smooths.straight_parts(term)
        return pd.DataFrame(rows.values(), pd.Index(list(rows), name="smooth"), ["edf", "most"])

    def _smooth_picture(self, term: GroupTerm) -> Pictures:
        design, scale = term.design, self._scale_of_pictures
        names = design.design.input_names
        if design.part == "mean" and len(names) == 1:
            return self._means_picture(names[0], design.written.by_column or None, scale)
        what = self.problem.data.response if design.part == "mean" else f"the {design.part}"
        caption = (
            f"How {what} changes with {joined(names)}, with any other inputs at typical values."
        )
        return {
            caption: partial(smooths.smooth_figure, self.problem, term, self.posterior.draws, scale)
        }

    @property
    def _scale_of_pictures(self) -> Scale:
        """The data's units, unless the response's transform cannot be undone."""
        try:
            MeanResponse.on(self.problem, "data")
        except DataError:
            return "model"
        return "data"

    @property
    def _smooths(self) -> list[GroupTerm]:
        return [term for term in self.problem.random if term.design.is_smooth]

    def _finding(self, question: Question = OPEN_QUESTION) -> Finding:
        """Add a picture of each smooth, a clause that names the groups, and a picture of the first."""
        finding, names = super()._finding(question), [term.design.name for term in self._groupings]
        for term in self._smooths:
            finding = replace(finding, pictures={**finding.pictures, **self._smooth_picture(term)})
        if serial := self.problem.data.serial:
            allowance = (
                f"This allows for errors that are alike when they are close in {serial.time}."
            )
            finding = replace(finding, sentence=f"{finding.sentence} {allowance}")
        if not names:
            return finding
        caption = f"How far each {names[0]} is from the average."
        if (variable := f"sd_{names[0]}") in self.posterior.draws:
            spans = summary.spans(self.scores, [variable]).values()
            terms = self._groupings[0].design.terms
            sds = joined(f"{span} in {term}" for span, term in zip(spans, terms, strict=True))
            is_linear = self.problem.response.link_name == "identity"
            scale = "" if is_linear else ", on the scale of the link"
            caption += f" Their sd is {sds}{scale}."
        pictures = {caption: partial(self.plot_groups, names[0])}
        sentence = f"{finding.sentence} Differences by {joined(names)} are allowed for."
        for name, inputs in self._varying_slopes.items():
            sentence += f" The change with {joined(inputs)} is the average for a new {name}."
        if self._inputs:  # the groups are then a nuisance, and not the answer
            return replace(finding, sentence=sentence, technical_pictures=pictures)
        return replace(finding, sentence=sentence, pictures={**finding.pictures, **pictures})

    def _reported_over(self, name: str) -> Over:
        """A reader asks whether a slope holds beyond the fitted groups, whose own mean is too certain."""
        varies = any(name in inputs for inputs in self._varying_slopes.values())
        return "population" if varies else "rows"

    @property
    def _inputs(self) -> tuple[str, ...]:
        """The inputs that some formula reads as predictors, without those that only name groups."""
        designs = self.problem.data.designs
        return tuple(dict.fromkeys(name for design in designs for name in design.input_names))

    def _caption(self, caption: str, averages: Averages) -> str:
        held = {averages.name, *averages.labels}
        names = [term.design.name for term in self._groupings if term.is_averaged(held)]
        if averages.response.population and names:
            return f"{caption}, averaged over the population of {listing(names)}"
        # The mean slope of the fitted groups is known far better than that of their population.
        names = [name for name in names if averages.name in self._varying_slopes.get(name, ())]
        return f"{caption}, in the fitted levels of {listing(names)} only" if names else caption

    @property
    def _pointwise_cost(self) -> float:
        is_normal = self.problem.family == "normal"
        return len(self.problem.data.y) * (NORMAL_ROW_COST if is_normal else QUADRATURE_ROW_COST)

    @property
    def _varying_slopes(self) -> dict[str, tuple[str, ...]]:
        """The inputs whose effect on the mean differs by group, for each grouping that has any."""
        return {
            term.design.name: tuple(term.design.design.input_names)
            for term in self._groupings
            if term.design.part == "mean" and term.design.design.input_names
        }

    @property
    def _groupings(self) -> list[GroupTerm]:
        """The random terms that are group effects, and not smooths."""
        return [term for term in self.problem.random if not term.design.is_smooth]

    def _grouping(self, name: str | None) -> GroupTerm:
        """Return the grouping of this name or, given None, the only one."""
        terms = {term.design.name: term for term in self._groupings}
        if name is None and len(terms) == 1:
            return next(iter(terms.values()))
        if not terms:
            raise DataError("This fit has no group terms. To see a smooth, use plot_smooth().")
        if name not in terms:
            hint = suggest(name, terms) if name else ""
            raise DataError(f"Name one of the groupings {listing(terms)}. {hint}".strip())
        return terms[name]
