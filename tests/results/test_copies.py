"""What a fit or a comparison hands out may be changed in place, without harm to it."""

import dataclasses
import inspect
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cases import every_entry

import bayesmodels as bm
from bayesmodels import linear, priors
from bayesmodels.families.series.result import States

pytestmark = pytest.mark.filterwarnings("ignore::bayesmodels.ConvergenceWarning")
PRIOR = {"coef": priors.Normal(0, 10), "sigma": priors.HalfNormal(5)}


def members(value):
    if isinstance(value, xr.DataTree):
        return [each.values for node in value.subtree for each in node.data_vars.values()]
    if isinstance(value, Mapping):
        return list(value.values())
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return list(value) if isinstance(value, tuple | list) else []


def spoil(value):
    if isinstance(value, pd.Series | pd.DataFrame):
        value.index.names = ["spoiled"] * value.index.nlevels
        value.iloc[0] = value.iloc[-1]
        value.index = value.index[::-1]
    elif isinstance(value, pd.Index):
        value.names = ["spoiled"] * value.nlevels
    elif isinstance(value, np.ndarray):
        with suppress(ValueError):  # read-only is as safe
            value[...] = 7
    for member in members(value):
        spoil(member)
    if isinstance(value, dict | list):
        value.clear()


def shown(value):
    if isinstance(value, pd.Series | pd.DataFrame):
        return value.to_csv()
    if isinstance(value, np.ndarray):
        return value.tobytes()
    return [shown(member) for member in members(value)] or repr(value)


def assert_unharmed(answers):
    before = [shown(answer) for answer in answers()]
    spoil(answers())
    for place, (found, expected) in enumerate(zip(answers(), before, strict=True)):
        unchanged = shown(found) == expected
        assert unchanged, f"answer {place} changed"


def own_answers(fit):
    """Whatever tables and arrays the family adds, that need no argument."""
    for name in sorted(set(dir(type(fit))) - set(dir(bm.Fit)) - {"lfo", "distribution"}):
        if not name.startswith(("_", "plot")):
            with suppress(bm.BayesModelsError, TypeError):
                found = getattr(fit, name)
                found = found() if inspect.ismethod(found) else found
                if isinstance(found, pd.Series | pd.DataFrame | np.ndarray | dict | States):
                    yield found


@every_entry()
def test_a_fit(case):
    fit = getattr(bm, case.entry).fit(*case.data, **case.options, random_seed=1, draws=250)
    prediction = fit.predict(*case.inputs)

    def answers():
        return [
            *(fit.loo(refits=0), fit.waic(), fit.summary(), fit.point(), fit.point("map")),
            *(fit.draws, fit.prior, fit.idata, fit.interval(next(iter(fit.draws)))),
            *(prediction.mean, prediction.sd, prediction.interval(), prediction.draws()),
            *(prediction.index, prediction.to_frame()),
            *own_answers(fit),
        ]

    assert_unharmed(answers)


def test_a_comparison():
    x, z, y = np.random.default_rng(0).normal(size=(3, 20))
    fits = {name: linear.fit(v, y, prior=PRIOR, random_seed=1) for name, v in (("x", x), ("z", z))}
    comparison = bm.compare(fits, prior=[1, 2])
    fits.clear()

    def answers():
        return [
            *(comparison.table, comparison.probabilities, comparison.ranked),
            *(comparison.scores("loo"), comparison.scores("evidence"), comparison.sensitivity()),
            comparison.fits["x"].kfold(2),
        ]

    assert_unharmed(answers)


def test_a_loss_that_changes_its_draws():
    def loss(action, draws):
        draws["rate"] -= action
        return draws["rate"] ** 2

    fit = bm.gamma_poisson.fit([3, 5], priors.Gamma(1, 1), random_seed=1)
    before = fit.draws["rate"]
    assert fit.decide(loss, [1, 2, 3, 4]) == 3  # the posterior mean
    np.testing.assert_array_equal(fit.draws["rate"], before)
