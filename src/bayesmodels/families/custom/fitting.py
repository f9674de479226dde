"""Making a `Fit` of a user's own model, by running an engine or from draws that they have."""

from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import Method
from bayesmodels.engines.target import Target
from bayesmodels.families.custom.external_draws import checked_posterior
from bayesmodels.families.custom.problem import CustomProblem
from bayesmodels.families.custom.result import CustomFit
from bayesmodels.problem.outside import Model, as_problem
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.fit import Fit


def fit_model(model: object, method: Method, assume_normalized: bool, sampling: Sampling) -> Fit:
    """Fit a `pm.Model`, or an object with the members of `extend.Problem`."""
    if isinstance(model, Model):
        return fit_problem(Fit, as_problem(model), method, sampling)
    return fit_problem(CustomFit, CustomProblem.of(model, assume_normalized), method, sampling)


def fit_from_draws(
    model: object, idata: object, assume_normalized: bool, sampling: Sampling
) -> CustomFit:
    """Check another sampler's draws against a `pm.Model`, and wrap them."""
    problem = CustomProblem.of(model, assume_normalized)
    sampling = sampling.bound(problem)
    return CustomFit(problem, checked_posterior(Target(problem, sampling.key), idata), sampling)
