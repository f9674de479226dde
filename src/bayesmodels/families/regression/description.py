"""Describe a regression for summaries and scores: its name, equation, variables and response."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from bayesmodels import priors
from bayesmodels.data.regression.outcomes import recorded
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.errors import listing
from bayesmodels.families.regression import notes
from bayesmodels.families.regression.components import RegressionComponents
from bayesmodels.families.regression.compressed import compress
from bayesmodels.families.regression.responses import Response
from bayesmodels.families.regression.structure import by_name
from bayesmodels.problem import Description, Observed
from bayesmodels.problem.values import RepeatedObserved


def describe(
    regression: RegressionComponents, name: str, formula: str, comments: tuple[str, ...]
) -> Description:
    """Describe everything but group terms and the variables of `priors.TermScales`.

    The last three arguments are the result of `Regression.wording`, which a subclass may replace.
    """
    data, structure, predictors = regression.data, regression.structure, regression.predictors
    tuned = [] if regression.hyper == "integrate" else [scale.name for scale in structure.learned]
    improper = [name for name in structure.improper if name not in tuned]
    scalars = [*structure.parameters, *(scale.name for scale in structure.scales if scale.shown)]
    variables: dict[str, tuple[str, ...]] = {p.variable: (p.dim,) for p in predictors}
    coords = {p.dim: p.terms for p in predictors}
    caption = data.coding.caption if data.coding else ""
    if regression.response.outcome == "ordered":
        variables["cutpoints"] = ("cutpoint",)
        coords["cutpoint"] = tuple(f"{low}|{high}" for low, high in pairwise(data.levels or ()))
    elif data.levels:
        caption = f"against {data.levels[0]!r}"
    identified = sum(
        p.copies * (compress(data.part(p.part)).rank - (p.center is not None)) for p in predictors
    )
    return Description(
        name=name,
        equation=formula,
        variables=variables | dict.fromkeys(scalars, ()),
        n_parameters=identified + len(structure.free) + len(coords.get("cutpoint", ())),
        coords=coords,
        prior=regression.prior,
        caption=caption,
        notes=data.notes + regression.response.notes(data) + comments,
        latent=regression.response.hidden,
        no_evidence=f"the prior of {listing(improper)} is improper" if improper else "",
        tuned=" and ".join(tuned),
    )


def model_name(regression: RegressionComponents) -> str:
    """Return the formula and, for a `glm`, the options that tell it from others in a comparison."""
    data, family = regression.data, regression.response
    if regression.entry != "glm":
        return data.formula
    link = [] if family.link_name == family.links[0] else [family.link_name]
    formulas = [f"{part} ~ {data.part_formula(part)}" for part in data.parts]
    return f"{data.formula} ({', '.join([family.label, *link, *_offsets(data), *formulas])})"


def equation(regression: RegressionComponents) -> str:
    """Return the distribution of the response, as one line of text."""
    data, family, anchor = regression.data, regression.response, regression.anchor
    eta = " + ".join(["X coef", *_offsets(data)]).replace("exposure", "log(exposure)")
    inverse = family.link.inverse_name if len(family.links) > 1 else ""
    text = f"{data.response} ~ {family.equation.format(eta=eta, inverse=inverse)}"
    if family.has_zeros:
        text += ", with log odds Z zeros_coef for the 0"
    if "noise" in regression.centers:
        text += f", with {family.parameter_names[0]} times exp((N - mean N) noise_coef)"
    if anchor and anchor.intercept:
        text += f", with {anchor.intercept} for X coef at the mean of X"
    return text


def remarks(regression: RegressionComponents) -> tuple[str, ...]:
    """Return the notes on coefficients that the rows do not determine, and on an unused prior."""
    data, family, coef = regression.data, regression.response, by_name(regression.prior)["coef"]
    texts = notes.undetermined(data, not isinstance(coef, priors.Whitened))
    if regression.anchor and not family.has_sigma and coef.noise_precision:
        texts += (f"Ridge's noise_precision is not used: {family.name} has no such noise.",)
    if family.discrete and len(data.terms) < data.n_cases and regression.separation:
        texts += (
            "The data put no limit on the size of some effects. Check the prior, which alone keeps "
            f"the coefficients finite, as {regression.separation}.",
        )
    return texts


def observed_response(data: RegressionData, family: Response) -> Observed:
    """Describe held rows' response in the user's units, with a weighted row repeated."""
    y = data.y[:, None]
    # Zeros of a hurdle and censored values have a probability, so no Jacobian applies to them.
    is_mass = family.is_mass(data)
    observed = Observed(
        y,
        data.index,
        (data.response,),
        family.discrete,
        trials=data.trials,
        discrete_cells=int(is_mass @ data.frequencies),
    )
    if "event" in (columns := data.response_columns):
        entry = columns.get("entry", np.zeros(len(y)))
        observed = replace(observed, watched=np.column_stack([entry, columns["event"]]))
    if data.levels:
        observed = replace(observed, values=recorded(y, data.levels), modelled=y)
    elif not (family.discrete or data.raw is None or data.log_jacobian is None):
        log_jacobian = np.where(is_mass, 0.0, data.log_jacobian)
        observed = replace(
            observed, values=data.raw[:, None], log_jacobian=log_jacobian, modelled=y
        )
    return (
        observed if data.weights is None else RepeatedObserved(observed, data.weights.astype(int))
    )


def _offsets(data: RegressionData) -> list[str]:
    return [name for name in ("offset", "exposure") if name in data.sources]
