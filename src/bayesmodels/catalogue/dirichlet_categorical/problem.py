"""The shares of several categories, bound to a column of labels."""

import numbers
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.catalogue.conjugate.outcomes import (
    MOST_ROWS,
    Outcomes,
    complete_outcomes,
    new_sizes,
    read_columns,
    refuse_rows,
)
from bayesmodels.catalogue.conjugate.problem import PairProblem, refuse_options
from bayesmodels.catalogue.conjugate.shares import MOST_EXACT_TRIALS, beta_binomial
from bayesmodels.catalogue.dirichlet_categorical.pairs import (
    DirichletCategorical,
    OrderedReference,
    broken,
)
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.labelled import positions, split_labels
from bayesmodels.core.records import record
from bayesmodels.data.frames import as_column
from bayesmodels.data.labels import with_levels
from bayesmodels.data.numbers import as_counts
from bayesmodels.errors import DataError
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Description, Observed, Predictive

if TYPE_CHECKING:
    import pymc as pm


@record()
class CategoricalProblem(PairProblem):
    """The data's values are positions in `categories`. The prior is a Dirichlet or "reference"."""

    categories: tuple[Any, ...]

    @property
    def flat(self) -> DirichletCategorical:
        return DirichletCategorical(np.ones(len(self.categories)))

    @property
    def belief(self) -> DirichletCategorical:
        if self.prior == "reference":
            return OrderedReference(self.flat.eta / 2)
        return DirichletCategorical(self.prior.array("a", (len(self.categories),), "p"))

    @cached_property
    def description(self) -> Description:
        return Description(
            name="dirichlet_categorical",
            equation=f"{self.data.name} ~ Categorical(p)",
            variables={"p": ("category",)},
            n_parameters=len(self.categories) - 1,
            coords={"category": self.categories},
            prior=self.prior,
            notes=self.data.notes,
        )

    @cached_property
    def observed(self) -> Observed:
        """Numeric labels stand for themselves, and others for their rank among those seen.

        Fits then agree on the data whatever categories they list, and in whatever order.
        """
        data, codes = self.data, self.data.values.astype(np.int64)
        if all(isinstance(label, numbers.Real) for label in self.categories):
            values = np.array(self.categories, dtype=float)
        else:
            names = np.array([str(label).casefold() for label in self.categories])
            values = np.searchsorted(np.sort(names[np.unique(codes)]), names).astype(float)
        return Observed(
            values[codes, None], data.index, (data.name,), True, modelled=data.values[:, None]
        )

    def build(self) -> "pm.Model":
        import pymc as pm

        from bayesmodels.symbolic.inputs import as_input

        with pm.Model(coords={"category": self.categories}, model=None) as model:
            model.add_coord("row", length=len(self.data.values))
            codes = pm.Data("y_data", self.data.values.astype(np.int64), dims="row")
            if self.prior == "reference":
                shares = _reference_shares(as_input(self.belief.mean))
            else:
                shares = pm.Dirichlet("p", as_input(self.belief.eta), dims="category")
            pm.Categorical("y", shares, observed=codes, shape=codes.shape[0], dims="row")
        return model

    def forecast(
        self, posterior: Any, draws: Draws, rows: Any = None, trials: Any = None, **rest: Any
    ) -> Predictive:
        """How many of each row's trials fall in each category."""
        refuse_options(rest, "trials")
        sizes, index = new_sizes(rows, trials, "trials", as_counts)
        sizes, width = sizes.astype(np.int64), len(self.categories)

        def marginals(rows: slice) -> Mixture:
            cells, count = np.repeat(sizes[rows], width), len(sizes[rows])
            if posterior is not None and cells.max() <= 1:
                return Mixture("binom", (cells, np.tile(posterior.mean, count)))
            if type(posterior) is DirichletCategorical and cells.max() <= MOST_EXACT_TRIALS:
                own = np.tile(posterior.eta, count)
                return beta_binomial(cells, own, posterior.eta.sum() - own)
            return Mixture("binom", (cells, np.tile(draws["p"], count)))

        def simulate(rng: np.random.Generator) -> Array:
            return rng.multinomial(sizes, draws["p"][:, None])

        return Predictive(index, tuple(map(str, self.categories)), marginals, simulate, vector=True)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        shape = len(self.categories), len(self.data.values)
        return np.array([rng.choice(*shape, p=shares) for shares in draws["p"]])

    def read(self, y: Any, counts: Any = None) -> Outcomes:
        column, counts = read_labels(y, counts, self.categories)
        return coded(with_levels(column, self.categories), counts)


def read_labels(y: Any, counts: Any, known: Sequence[Any] = ()) -> tuple[pd.Series, Array | None]:
    """A column of labels and, if it is a table of counts, how often each occurs."""
    if counts is None and isinstance(y, Mapping) and y and all(map(np.isscalar, y.values())):
        y, counts = _as_declared(list(y)), list(y.values())
    elif counts is None:
        framed = as_column(y, "y")
        y = framed.frame.iloc[:, 0]
        if _is_table(y, framed.named, known):
            index = y.index.to_flat_index() if y.index.nlevels > 1 else y.index.get_level_values(0)
            y, counts = index if index.dtype == "category" else _as_declared(index), y.array
    else:
        counts = _by_label(counts, y)
    columns = read_columns(y=y, counts=counts)
    if counts is None:
        return columns["y"], None
    repeats = as_counts(columns["counts"])
    refuse_rows(np.isnan(repeats), columns["y"].index, "The count is missing", "Fill or drop them.")
    limits.require_at_most("The number of cases", repeats.sum(), MOST_ROWS)
    if not repeats.any():
        raise DataError("Every count is zero, so there are no cases.")
    return columns["y"], repeats.astype(np.int64)


def _as_declared(keys: Any) -> pd.CategoricalIndex:
    """The keys of a table are labels, in its order, even if they look like numbers or dates."""
    labels = pd.Index(keys, dtype=object, tupleize_cols=False)
    return pd.CategoricalIndex(labels, labels.dropna(), name=labels.name)


def _is_table(y: pd.Series, named: bool, known: Sequence[Any]) -> bool:
    """Whether whole numbers count the labels in their index, or are themselves labels."""
    index = y.index
    is_numbered = isinstance(index, pd.RangeIndex) and index.start == 0 and index.name is None
    if y.dtype.kind not in "iuf" or is_numbered or not index.is_unique:
        return False
    if y.hasnans or (y < 0).any() or (y % 1 != 0).any():
        return False
    if known and (by_index := _all_among(index, known)) != _all_among(y, known):
        return by_index
    if index.name is None and index.dtype.kind in "iu":  # perhaps the rows that a filter left
        if not (len(y) > 2 and y.is_unique and y.max() > 2 * len(y)) or known:
            return False
    elif y.name in ("count", "size", "counts", "n"):
        return True
    elif len(y) >= max(10, 3 * y.nunique()):  # values that repeat as the labels of cases do
        if named or index.name is None or index.dtype.kind == "M":
            return False
    elif not named:
        return True
    raise DataError(
        "y may be a table of counts, labelled by its index, or one label for each case. For counts, "
        "pass y.to_dict(); for labels, pass y.to_numpy()."
    )


def _all_among(labels: Any, known: Sequence[Any]) -> bool:
    try:
        with_levels(pd.Series(list(labels.unique())), known)
    except DataError:
        return False
    return True


def _by_label(counts: Any, y: Any) -> Any:
    """Counts that are labelled by category, in the order of `y`."""
    values, axes = split_labels(counts)
    if len(axes) != 1 or isinstance(axes[0], range):
        return counts
    framed = as_column(y, "y")
    if framed.indexed and not isinstance(counts, Mapping):
        return counts  # both are labelled by row
    labels = framed.frame.iloc[:, 0].tolist()
    is_by_row = not isinstance(counts, Mapping) and pd.Index(axes[0]).dtype.kind in "iu"
    if is_by_row and set(axes[0]) != set(labels):
        return counts
    return np.asarray(values)[positions(axes[0], labels, "counts")]


def coded(labels: pd.Series, counts: Array | None) -> Outcomes:
    """One row for each case."""
    if counts is not None:
        labels = labels.repeat(counts).reset_index(drop=True)
    codes = labels.cat.codes.to_numpy()
    return complete_outcomes(labels, np.where(codes < 0, np.nan, codes.astype(float)), {})


def _reference_shares(centre: Any) -> Any:
    """`p` under the ordered reference prior. `centre` is its mean."""
    import pymc as pm

    return pm.CustomDist(
        "p",
        centre,
        logp=_reference_logp,
        random=_reference_random,
        support_point=_reference_centre,
        signature="(k)->(k)",
        default_transform=pm.distributions.transforms.simplex,
        dims="category",
    )


def _reference_logp(value: Any, centre: Any) -> Any:
    import pytensor.tensor as pt

    left = pt.cumsum(value[..., ::-1], axis=-1)[..., 1:-1]
    logs = pt.log(value).sum(axis=-1) + pt.log(left).sum(axis=-1)
    return -logs / 2 - (value.shape[-1] - 1) * np.log(np.pi)


def _reference_random(centre: Array, rng: np.random.Generator, size: Any) -> Array:
    batch = () if size is None else tuple(size)
    return broken(rng.beta(0.5, 0.5, (*batch, centre.shape[-1] - 1)))


def _reference_centre(rv: Any, size: Any, centre: Any) -> Any:
    return centre
