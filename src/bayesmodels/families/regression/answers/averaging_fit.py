"""The methods by which a fitted regression says what it means: its means, effects and contrasts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.progress import with_progress
from bayesmodels.core.records import record
from bayesmodels.errors import DataError, listing
from bayesmodels.families.regression.answers import slopes
from bayesmodels.families.regression.answers.averages import (
    Averages,
    ClosedForm,
    Over,
    posterior_of,
)
from bayesmodels.families.regression.answers.changes import value_text
from bayesmodels.families.regression.answers.data_units import Scale, scale_of_ratios
from bayesmodels.families.regression.answers.mean_response import MeanResponse
from bayesmodels.families.regression.answers.row_groups import (
    By,
    checked_values,
    input_named,
    split_at,
)
from bayesmodels.families.regression.problem import Regression
from bayesmodels.results.estimates import Kind, captioned, captioned_row, estimates, require_kind
from bayesmodels.results.fit import Fit

KIND_WORDS = {
    "difference": "difference in",
    "ratio": "ratio in",
    "odds_ratio": "odds ratio for the",
    "link": "difference in",
}


@record()
class AveragingFit(Fit):
    """A fitted regression, as far as its average responses go."""

    problem: Regression

    @with_progress("Averaging")
    def means(
        self,
        name: str,
        by: By = None,
        *,
        at: Any = None,
        over: Over = "rows",
        scale: Scale = "model",
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """The expected response if every fitted row had each value of an input in turn.

        Parameters
        ----------
        name
            A column that the model reads.
        by
            One or more others, to average within each of their groups of rows. A number with over
            twenty values is cut at its quartiles.
        at
            The values. By default, every level; for a number with over twenty, its deciles. A
            mapping such as `{"week": 12}` holds other inputs at one value or at each of several,
            in every row, and may also have the values of `name`.
        over
            With group effects, "rows" keeps each fitted row in its own group, and "population" puts
            it in a new one, drawn from the distribution of groups.
        scale
            "data" undoes a transform of the response.
        prob
            The mass of the interval.

        Returns
        -------
        pandas.DataFrame
            `mean`, `sd`, `lower` and `upper`, by value, group and any category of the response.

        Examples
        --------
        >>> trial = {"arm": list("aaabbb"), "y": [1.0, 1.1, 0.9, 3.0, 3.1, 2.9]}
        >>> bm.linear.fit("y ~ arm", trial, random_seed=1).means("arm")["mean"].round(1).to_dict()
        {'a': 1.0, 'b': 3.0}
        """
        at, held = split_at(self.problem.data, name, at)
        models = self._averages(name, by, scale, over, distinct=True, held=held)
        averages = models[0]
        values = averages.values(at)
        posterior = posterior_of(models, lambda model: model.means(values))
        table = estimates(posterior, averages.index(averages.name, values), prob)
        caption = self._caption(averages.response.caption + _held_words(held), averages)
        return captioned(table, caption, self.diagnostics.ok)

    @with_progress("Averaging")
    def effects(
        self,
        name: str,
        by: By = None,
        kind: Kind = "difference",
        *,
        at: Any = None,
        over: Over = "rows",
        scale: Scale | None = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """How the expected response changes with an input, on average over the fitted rows.

        Parameters
        ----------
        name
            A number gets its slope. A factor or a dummy gets each later level against each earlier.
        by, over, prob
            As for `means`.
        kind
            "difference"; "ratio", for the lift; "odds_ratio", of the average probabilities; or
            "link", for the difference in the linear predictor, whose exp in a logistic regression
            is the odds ratio with all else equal. A number's ratio is exp(slope / mean).
        at
            Values to compare with each other, in place of the slope or of all the levels; or a
            mapping, as for `means`.
        scale
            "data" undoes a transform of the response, and "model" does not. By default a difference
            is on the model's scale, and a ratio is of the data, since one of logs means nothing.

        Returns
        -------
        pandas.DataFrame
            `mean`, `sd`, `lower`, `upper`, and `probability_greater` than 0, or than 1 for a ratio.

        Examples
        --------
        >>> trial = {"arm": list("aaabbb"), "y": [1.0, 1.1, 0.9, 3.0, 3.1, 2.9]}
        >>> bm.linear.fit("y ~ arm", trial, random_seed=1).effects("arm")["mean"].round(1).to_dict()
        {'b - a': 2.0}
        """
        require_kind(kind)
        if scale is None:
            scale = scale_of_ratios(self.problem) if kind == "ratio" else "model"
        at, held = split_at(self.problem.data, name, at)
        if kind == "link" and scale != "model":
            raise DataError("kind='link' is on the model's scale. Leave out scale=.")
        models = self._averages(name, by, scale, over, held=held, on_link=kind == "link")
        averages = models[0]
        if kind == "odds_ratio" and not averages.response.is_probability:
            raise DataError(
                f"An odds ratio needs a probability, and this model gives the {averages.response.caption}. "
                "Use kind='ratio' or 'link'."
            )
        labels = averages.effect_labels(kind, at)
        posterior = posterior_of(models, lambda model: model.effects(kind, at), kind)
        index_name = "effect" if averages.name in averages.labels else averages.name
        table = estimates(posterior, averages.index(index_name, labels), prob, kind)
        caption = f"{KIND_WORDS[kind]} {averages.response.caption}{_held_words(held)}"
        if at is None and not averages.has_levels and slopes.may_jump(averages.rows, averages.name):
            caption += ", apart from any jumps"
        return captioned(table, self._caption(caption, averages), self.diagnostics.ok)

    @with_progress("Averaging")
    def contrast(
        self,
        names: str | Sequence[str],
        weights: Mapping[Any, float],
        *,
        over: Over = "rows",
        scale: Scale = "model",
        prob: float = 0.95,
    ) -> pd.Series:
        """A weighted sum of `means`, such as a difference of differences or a trend over doses.

        Each mean is the average over all the fitted rows, with every one of `names` set in them.

        Parameters
        ----------
        names
            One input, or several.
        weights
            A mapping from a value of the input, or a tuple with a value of each, to its weight.
        over, scale, prob
            As for `means`.

        Returns
        -------
        pandas.Series
            `mean`, `sd`, `lower`, `upper`, and `probability_greater` than 0.

        Examples
        --------
        >>> trial = {"arm": list("aabbcc"), "y": [1.0, 1.1, 3.0, 3.1, 7.0, 7.1]}
        >>> fit = bm.linear.fit("y ~ arm", trial, random_seed=1)
        >>> round(fit.contrast("arm", {"a": -1, "b": 0.5, "c": 0.5})["mean"], 1)
        4.0
        """
        data, typed = self.problem.data, [names] if isinstance(names, str) else names
        inputs = [input_named(data, name) for name in typed]
        cells = _weighted_cells(inputs, weights)
        by_input = [
            [checked_values(data, name, cell[place])[0] for cell in cells]
            for place, name in enumerate(inputs)
        ]
        grid = [list(dict.fromkeys(values)) for values in by_input]
        places = [
            list(map(axis.index, values)) for axis, values in zip(grid, by_input, strict=True)
        ]
        table = np.zeros([len(axis) for axis in grid])
        np.add.at(table, tuple(places), list(cells.values()))
        held = dict(zip(inputs[1:], grid[1:], strict=True))
        models = self._averages(inputs[0], None, scale, over, held=held)

        def total(model: Averages) -> Array:
            return np.einsum("dvgc,vg->dc", model.means(grid[0]), table.reshape(len(table), -1))

        response = models[0].response
        if response.categories:
            raise DataError(
                "A contrast is one number, and this model has a probability for each category. Use "
                "effects() or means()."
            )
        caption = self._caption(f"contrast in {response.caption}", models[0])
        row = estimates(posterior_of(models, total), pd.Index(["contrast"]), prob, "difference")
        return captioned_row(row, caption, self.diagnostics.ok)

    def _caption(self, caption: str, averages: Averages) -> str:
        """Complete the caption of a table of averages. A fit with groups says which it averaged over."""
        return caption

    def _averages(
        self,
        name: str,
        by: By,
        scale: Scale,
        over: Over = "rows",
        *,
        distinct: bool = False,
        held: Mapping[str, Sequence[Any]] = {},
        on_link: bool = False,
    ) -> list[Averages]:
        """Prepare the averages under each of the `_plausible` models.

        If `distinct`, it refuses to group by the input `name` itself.
        """
        plausible = self._plausible
        exact = self._closed_form if len(plausible) == 1 else None
        models = []
        for problem, draws in plausible:
            response = replace(MeanResponse.on(problem, scale), on_link=on_link)
            models.append(Averages.of(response, draws, name, by, over, exact, held))
        if distinct and models[0].name in models[0].labels:
            raise DataError(f"by= must name another input than {name!r}.")
        return models

    @property
    def _closed_form(self) -> ClosedForm | None:
        """The exact posterior of weighted sums of `coef`, if the fit has one."""
        return None

    @property
    def _plausible(self) -> list[tuple[Regression, Draws]]:
        """The models whose draws together are the posterior: several, if the form was chosen."""
        return [(self.problem, self.posterior.draws)]


def _held_words(held: Mapping[str, Sequence[Any]]) -> str:
    """Write the inputs that are held at one value, for a caption. The index shows the others."""
    fixed = [
        f"{name} = {value_text(values[0])}" for name, values in held.items() if len(values) == 1
    ]
    return f" at {', '.join(fixed)}" if fixed else ""


def _weighted_cells(names: Sequence[str], weights: Any) -> dict[tuple[Any, ...], float]:
    """Check a contrast's weights, and key each by a tuple with a value of every input."""
    stated = dict(weights.items()) if isinstance(weights, Mapping | pd.Series) else {}
    cells = {key if isinstance(key, tuple) else (key,): weight for key, weight in stated.items()}
    are_numbers = all(isinstance(w, Real) and np.isfinite(float(w)) for w in cells.values())
    has_values = all(len(cell) == len(names) == len(set(names)) for cell in cells)
    if not (cells and are_numbers and has_values):
        key = "a value" if len(names) == 1 else "a tuple with a value"
        raise DataError(
            f"weights must map {key} of {listing(names)} to a number, for each mean in the sum, "
            f"not {weights!r:.100}."
        )
    return cells
