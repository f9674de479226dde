"""Choosing an estimator of the evidence, and putting its answer in the user's units."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.engines.base import DEFAULT_CHAINS
from bayesmodels.engines.grid import Grid
from bayesmodels.engines.smc import SMC
from bayesmodels.errors import EvidenceError, MethodError, Refusal, suggest
from bayesmodels.problem import Evidence, Problem, Unavailable
from bayesmodels.scores import estimators
from bayesmodels.scores.fitted import Fitted

METHODS = ("auto", "exact", "bridge", "importance", "smc", "laplace", "elbo")
GENERAL = {
    "bridge": estimators.bridge,
    "importance": estimators.importance,
    "laplace": estimators.laplace,
    "elbo": estimators.elbo,
}
TARGET_SE = 0.05
"""The default error in nats. It is about 5% in a Bayes factor, which changes no reading of one."""
SMC_TOLERANCE = 0.25
"""SMC's estimate is reliable if another confirms it to within this many nats. It is noisier than the rest."""


def evidence(
    fitted: Fitted,
    method: str = "auto",
    target_se: float = TARGET_SE,
    assume_normalized: bool = False,
) -> Evidence:
    """Estimate the log marginal likelihood in the user's units, with notes on what qualifies it."""
    if method not in METHODS:
        raise MethodError(f"There is no evidence method {method!r}. {suggest(method, METHODS)}")
    description = fitted.problem.description
    if description.no_evidence:
        raise EvidenceError(
            f"The evidence cannot be computed: {description.no_evidence}. Give the model a proper "
            "prior, or compare by='loo'."
        )
    if description.unchecked_prior and not assume_normalized:
        raise EvidenceError(
            f"The evidence needs a normalised prior, and {description.unchecked_prior}. If you "
            "know that it is one, use evidence(assume_normalized=True), or pass that to bm.fit. "
            "LOO and WAIC do not need it."
        )
    try:
        result = estimate(fitted, method, target_se)
    except Refusal as refusal:
        raise EvidenceError(f"The evidence cannot be estimated. {refusal}") from None
    return qualified(result, fitted.problem)


def qualified(result: Evidence, problem: Problem) -> Evidence:
    """Put an estimate of a problem's own integral in the user's units, with notes on what qualifies it."""
    description, log = problem.description, result.log + problem.observed.total_jacobian
    result = replace(result, log=log, note=f"{result.note} {description.evidence_note}".strip())
    if description.improper:
        note = (
            f"{result.note} With {description.improper}, it is defined up to a constant, which "
            "cancels only against models that have the same."
        )
        result = replace(result, note=note)
    if description.tuned:
        note = (
            f"{result.note} It is at tuned values of {description.tuned}, so it is higher than the "
            "evidence with them integrated out."
        )
        return replace(result, note=note, tuned=True)
    return result


def unshared_constant(problems: Mapping[str, Problem]) -> str:
    """Say why improper priors leave these models' evidences without a common scale, if they do."""
    improper_parts = {name: problem.description.improper for name, problem in problems.items()}
    if (first := next((name for name in improper_parts if improper_parts[name]), None)) is None:
        return ""

    def modelled(name: str) -> Array:
        values = problems[name].observed.as_modelled
        if all(problem.observed.held for problem in problems.values()):
            return np.sort(values, axis=None)
        return np.array([values.min(), values.mean(), values.max()])  # all that streams keep

    first_values = modelled(first)
    for name in improper_parts:
        if improper_parts[name] != improper_parts[first]:
            difference = f"which {name!r} does not share"
        elif not np.allclose(
            modelled(name), first_values, rtol=1e-6, atol=1e-6 * first_values.std()
        ):
            difference = f"and {name!r} has that on another scale of the response"
        else:
            continue
        return (
            f"The prior of {first!r} is improper, with {improper_parts[first]}, {difference}. So their "
            "Bayes factor is arbitrary. Give all the models one kind of prior, or use by='loo'."
        )
    return ""


def estimate(fitted: Fitted, method: str, target_se: float) -> Evidence:
    """Estimate the log integral of the model's own density, whether or not its prior is proper.

    "auto" takes the first that applies of a closed form, the family's own estimator, importance
    sampling and bridge sampling.
    """
    problem, posterior, solution = fitted.problem, fitted.posterior, fitted.problem.exact
    if method == "auto" and posterior.method == "grid" and posterior.evidence:
        return posterior.evidence
    if method in ("auto", "exact") and not isinstance(solution, Unavailable):
        return solution.evidence()
    chains = posterior.chains if posterior.method == "gibbs" else None
    if by_family := problem.estimate_evidence(
        method, chains, target_se, fitted.sampling.rng("evidence")
    ):
        return by_family
    if fitted.target.is_finite and (summed := Grid().run(fitted.target, fitted.sampling).evidence):
        return summed
    if method == "exact":
        raise EvidenceError(f"There is no exact evidence: {solution}. Use evidence().")
    # If NUTS made the fit, the weights have failed already, or the user asked for it.
    by_weights = method == "importance" or (method == "auto" and posterior.method != "nuts")
    if by_weights and (weighted := estimators.adaptive(fitted, target_se)):
        return weighted
    if method == "smc":
        return _by_smc(fitted, target_se)
    if method != "auto":
        return GENERAL[method](fitted, target_se)
    if posterior.kind != "sample":  # try what needs no sampler first
        quick = estimators.importance(fitted, target_se)
        if quick.reliable and quick.se <= target_se:
            return quick
    return estimators.bridge(fitted, target_se)


def _by_smc(fitted: Fitted, target_se: float) -> Evidence:
    """Estimate by SMC. Its runs can agree and all be wrong, so another estimator checks them."""
    if fitted.posterior.method != "smc" or fitted.sampling.chains < DEFAULT_CHAINS:
        sampling = fitted.sampling.inner("smc evidence")
        fitted = Fitted(fitted.target, SMC().run(fitted.target, sampling), sampling)
    assert fitted.posterior.evidence is not None
    check = estimate(fitted, "auto", target_se)
    return estimators.checked_against(fitted.posterior.evidence, check, SMC_TOLERANCE)
