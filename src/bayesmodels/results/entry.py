"""What every catalogue entry does around its own model: check options, run, and warn."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import wraps

from bayesmodels.core.progress import progress
from bayesmodels.core.threads import restored_filters
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import Method, choose, run
from bayesmodels.engines.target import Target
from bayesmodels.errors import require_known_options, warn_of
from bayesmodels.problem import Problem
from bayesmodels.results.fit import Fit
from bayesmodels.results.posterior_view import build_model

__all__ = ["build_model", "entry", "fit_problem"]


def entry[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Mark a public function: misspelt options get the nearest names, and a bad fit warns."""
    fits = "progressbar" in inspect.signature(function).parameters

    @wraps(function)
    def checked(*args: P.args, **options: P.kwargs) -> R:
        require_known_options(function, options)
        # An entry that has no progressbar= fits nothing, and shows any bar of its own.
        show = bool(options.get("progressbar", True))
        with restored_filters, progress("Fitting", None, show) if fits else nullcontext():
            result = function(*args, **options)
        if isinstance(result, Fit):
            warn_of(result.diagnostics.problems)
        return result

    return checked


def fit_problem[F: Fit](kind: type[F], problem: Problem, method: Method, sampling: Sampling) -> F:
    """Fit a problem, and wrap the result in the family's kind of `Fit`. It does not warn."""
    engine, sampling = choose(method), sampling.bound(problem)
    target = Target(problem, sampling.key)
    fit = kind(problem, run(engine, target, sampling), sampling, engine)
    # Prime the cached property, so that what was compiled for the fit serves its scores too.
    vars(fit)["scores"] = replace(fit.scores, target=target)
    return fit
