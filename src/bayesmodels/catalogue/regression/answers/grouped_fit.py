"""What a fit with group effects adds."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.catalogue.regression.answers.averages import Averages
from bayesmodels.catalogue.regression.answers.fit import RegressionFit
from bayesmodels.catalogue.regression.groups.information import unpooling
from bayesmodels.catalogue.regression.groups.problem import GroupedRegression
from bayesmodels.catalogue.regression.groups.terms import GroupTerm
from bayesmodels.core.arrays import blocks
from bayesmodels.core.records import record
from bayesmodels.errors import DataError, listing, suggest
from bayesmodels.reports.findings import Finding, joined
from bayesmodels.results import summary
from bayesmodels.results.estimates import captioned, estimates

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
            [estimates(draws[:, p], index[p], prob) for p in blocks(term.size, len(draws))]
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
        point = {n: np.asarray(each) for n, each in self.point().items()}
        linear = self.problem.response.link_name == "identity"
        alone = point[term.effect] + unpooling(term, *self.problem.derivatives(term, point), linear)
        return shrinkage_figure(
            term.design.name, term.design.levels, term.design.terms, ends, alone
        )

    def _finding(self) -> Finding:
        found, names = super()._finding(), [term.design.name for term in self._groupings]
        if not names:
            return found
        caption, pictures = f"How far each {names[0]} is from the average.", dict(found.pictures)
        if (variable := f"sd_{names[0]}") in self.posterior.draws:
            spans = summary.spans(self.scores, [variable]).values()
            each = zip(spans, self._groupings[0].design.terms, strict=True)
            link = ", on the scale of the link" * (self.problem.response.link_name != "identity")
            caption += f" Their sd is {joined(f'{span} in {term}' for span, term in each)}{link}."
        pictures[caption] = partial(self.plot_groups, names[0])
        sentence = f"{found.sentence} This allows for differences by {joined(names)}."
        return replace(found, sentence=sentence, pictures=pictures)

    @property
    def _inputs(self) -> tuple[str, ...]:
        designs = self.problem.data.designs
        return tuple(dict.fromkeys(name for each in designs for name in each.input_names))

    def _caption(self, caption: str, averages: Averages) -> str:
        if not averages.response.population:
            return caption
        held = {averages.name, *averages.labels}
        names = [t.design.name for t in self._groupings if t.is_averaged(held)]
        return caption + f", averaged over the population of {listing(names)}" * bool(names)

    @property
    def _groupings(self) -> list[GroupTerm]:
        return [term for term in self.problem.random if not term.design.is_smooth]

    def _grouping(self, name: str | None) -> GroupTerm:
        terms = {term.design.name: term for term in self._groupings}
        if name is None and len(terms) == 1:
            return next(iter(terms.values()))
        if not terms:
            raise DataError("This fit has smooths, and no groups. Use plot(name) to see one.")
        if name not in terms:
            raise DataError(
                f"Name one of the groupings {listing(terms)}. {suggest(name, terms) * bool(name)}".strip()
            )
        return terms[name]
