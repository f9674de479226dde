"""Hidden Markov models: a series that moves between a few unseen states."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from bayesmodels.core.executors import Workers
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError
from bayesmodels.families.mixtures.hidden_markov import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.families.mixtures.hidden_markov.choosing import choose_states
from bayesmodels.families.mixtures.hidden_markov.options import MOST_STATES, problems
from bayesmodels.families.mixtures.hidden_markov.result import HiddenMarkovFit
from bayesmodels.priors.base import Prior
from bayesmodels.results.entry import build_model, entry, fit_problem
from bayesmodels.results.selection import read_sizes

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build", "fit"]


@entry
def fit(
    y: Any,
    k: int | Iterable[int] | None = None,
    lengths: Iterable[int] | None = None,
    *,
    components: str | Iterable[str] | None = None,
    prior: Mapping[str, Prior] | None = None,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Workers = None,
) -> HiddenMarkovFit:
    """Fit a hidden Markov model, with the states summed out.

    Parameters
    ----------
    y
        One or more columns of numbers, or one of labels, in the order of time. Dates in its index or
        in a column are sorted, and those that are absent are gaps. Missing cells are integrated out.
    k
        The number of states. Given a range, or None for 1, 2, ..., the result is the most probable
        fit, and its `.comparison` holds them all.
    lengths
        If `y` is several independent sequences, one after another, the number of rows in each.
    components
        The distribution within a state: "normal" or "student_t", or both to weigh them; "poisson"; or
        "categorical". By default labels are categorical, small counts Poisson, and the rest normal.
    prior
        Priors by name, each the same for every state: "transitions", a Dirichlet with one number for
        staying and one for each move; and "means", "sds", "df_above_two", "rates" or "probabilities".
    method
        "auto" is importance sampling, which gives the evidence too.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.
    executor
        A `concurrent.futures.Executor` or a Dask `Client`, over which to spread the candidates.

    Returns
    -------
    HiddenMarkovFit
        A `Fit` that also has `k`, `transitions`, `states`, `probabilities`, `profiles` and `forecast`.

    Examples
    --------
    >>> y = np.random.default_rng(0).normal(np.repeat([0, 9, 0], 30))
    >>> fit = bm.hmm.fit(y, random_seed=0)
    >>> fit.k, fit.states()[28:32].tolist()
    (2, [0, 0, 1, 1])
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    sizes = read_sizes("k", k, 1, MOST_STATES)
    listed = [sizes] if isinstance(sizes, int) else sizes
    kinds = problems(y, max(listed or [1]), lengths, components, prior)
    if isinstance(sizes, int) and len(kinds) == 1:
        return fit_problem(HiddenMarkovFit, kinds[0], method, sampling)
    return choose_states(kinds, listed, method, sampling, executor)


@entry
def build(
    y: Any,
    k: int | None = None,
    lengths: Iterable[int] | None = None,
    *,
    components: str | None = None,
    prior: Mapping[str, Prior] | None = None,
) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments and one `k`.

    Parameters
    ----------
    y, k, lengths, components, prior
        As in `fit`, but `k` and `components` must each be one value.

    Returns
    -------
    pymc.Model
        With the whole series as one observation, `y`.

    Examples
    --------
    >>> model = bm.hmm.build([0.1, 0.4, 9.2, 9.5, 0.3], 2)
    >>> [variable.name for variable in model.free_RVs]
    ['transitions', 'means', 'sds']
    """
    if not isinstance(size := read_sizes("k", k, 1, MOST_STATES), int):
        raise DataError(
            "build makes one model, so it needs one k, such as k=2. hmm.fit(y).k finds it."
        )
    problem, *others = problems(y, size, lengths, components, prior)
    if others:
        raise DataError("build makes one model, so it needs one kind of components.")
    return build_model(problem)
