"""The missing cells of rows, under drawn mixtures and in the user's units.

`values` are (rows, columns) of the user's table, with NaN in the gaps. A new row is all gaps.
"""

import numpy as np

from bayesmodels.core.arrays import Array, Draws, count_draws, log_sum_exp, thin
from bayesmodels.data.tables.table import Table
from bayesmodels.families.mixtures.components import NormalComponent, StudentTComponent
from bayesmodels.families.mixtures.gmm.coding import CodedRows, Coding
from bayesmodels.families.mixtures.gmm.transformed_mixture import TransformedMixture
from bayesmodels.multivariate.cell_marginals import (
    Continuous,
    WithAtoms,
    by_column,
    level_indicators,
)
from bayesmodels.numerics.marginals import Marginals, Mixture

MOST_DRAWS = 1000
"""Averaging over this many draws gives a cell's mean to about 3% of its posterior sd."""
MOST_CODED_DRAWS = 250
"""Columns with levels or transforms get fewer, since their moments need a quadrature for each."""


def log_terms(draws: Draws, rows: CodedRows) -> Array:
    """Return each row's weighted log density under each draw's components: (draws, k, rows)."""
    with np.errstate(divide="ignore"):
        logs = np.log(draws["weights"])[..., None] + np.zeros(len(rows.cells))
        if "means" in draws:
            logs += _component(draws).log_densities(draws, rows.cells).T
        for codes in rows.codes.T:
            logs += np.where(codes < 0, 0.0, np.log(draws["probabilities"][..., codes]))
    return logs


def gap_marginals(table: Table, coding: Coding, draws: Draws, values: Array) -> Marginals:
    """Return the distribution of each missing cell given the rest of its row, in row-major order.

    A missing label has an indicator for each of its levels, whose mean is that level's probability.
    """
    draws = thin(draws, MOST_DRAWS if coding.is_plain else MOST_CODED_DRAWS)
    rows = coding.coded(values)
    weights = _memberships(draws, rows) / count_draws(draws)
    if coding.is_plain:
        return _component(draws).gap_marginals(draws, rows.cells, weights)
    # The cells on a heap are gaps to the components too, though they are not asked for.
    is_unknown = np.isnan(rows.cells)
    normals = (
        _component(draws).gap_marginals(draws, rows.cells, weights) if is_unknown.any() else None
    )
    places = np.cumsum(is_unknown).reshape(is_unknown.shape) - 1

    def measurements(j: int, is_gap: Array, weights: Array) -> Continuous:
        assert normals is not None
        column, which = coding.columns[j], places[is_gap, coding.measured.index(j)]
        arguments = tuple(argument[:, which] for argument in normals.arguments)
        mixture = Mixture(normals.family, arguments, weights.reshape(-1, len(which)))
        if not column.power:
            return mixture
        fitted = column.measurements(table.values[:, j])
        return TransformedMixture(mixture, column.power, np.nanmin(fitted), np.nanmax(fitted))

    def of_column(j: int) -> Marginals:
        column, is_gap = coding.columns[j], np.isnan(values[:, j])
        if not column.atoms:
            return measurements(j, is_gap, weights[..., is_gap])
        by_component = draws["probabilities"][..., coding.levels_of(j)]
        chances = np.einsum("skl,skr->lr", by_component, weights[..., is_gap])
        if table.columns[j] in table.levels:
            return level_indicators(chances)
        if not column.is_measured:
            return WithAtoms(np.array(column.atoms), chances, None)
        off_heaps = weights[..., is_gap] * by_component[..., -1:] / chances[-1]
        return WithAtoms(np.array(column.atoms), chances, measurements(j, is_gap, off_heaps))

    return by_column(table, values, of_column)


def draw_gaps(coding: Coding, draws: Draws, values: Array, rng: np.random.Generator) -> Array:
    """Draw each row's component, and then its missing cells: (draws, rows, columns)."""
    rows = coding.coded(values)
    labels = _drawn_places(_memberships(draws, rows).mT, rng)
    drawn = np.empty((len(labels), *values.shape))
    if coding.measured:
        drawn[..., coding.measured] = _component(draws).draw_gaps(draws, rows.cells, labels, rng)
    for j, column in enumerate(coding.columns):
        if column.power:
            drawn[..., j] = column.power.backward(drawn[..., j])
        if column.atoms:
            by_component = draws["probabilities"][..., coding.levels_of(j)]
            levels = _drawn_places(np.take_along_axis(by_component, labels[..., None], axis=1), rng)
            atoms = np.take(column.atoms, levels, mode="clip")
            drawn[..., j] = np.where(levels < len(column.atoms), atoms, drawn[..., j])
    return np.where(np.isnan(values), drawn, values)


def _memberships(draws: Draws, rows: CodedRows) -> Array:
    """Return the probability of each component for each row, under each draw: (draws, k, rows)."""
    logs = log_terms(draws, rows)
    return np.exp(logs - log_sum_exp(logs, axis=1)[:, None])


def _drawn_places(probabilities: Array, rng: np.random.Generator) -> Array:
    """Draw a place along the last axis, with these probabilities."""
    below = probabilities.cumsum(axis=-1)[..., :-1]
    return np.sum(below < rng.random((*probabilities.shape[:-1], 1)), axis=-1)


def _component(draws: Draws) -> NormalComponent:
    columns = tuple(map(str, range(draws["means"].shape[2])))
    return StudentTComponent(columns) if "df" in draws else NormalComponent(columns)
