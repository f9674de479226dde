"""Every public call documents its parameters and its result, and has an example that runs."""

import doctest
import inspect

import numpy as np
import pandas as pd
import pytest

import bayesmodels as bm
from bayesmodels.families.series.impact import Impact
from bayesmodels.families.series.many_series import SeriesFits


def subclasses(cls):
    return [cls, *(each for child in cls.__subclasses__() for each in subclasses(child))]


def public_calls():
    calls = {}
    for name in (*bm.__all__, "estimators"):
        value = getattr(bm, name)
        members = {f"{name}.{n}": getattr(value, n) for n in getattr(value, "__all__", ())}
        calls |= members if inspect.ismodule(value) else {name: value}
    results = [c for c in subclasses(bm.Fit) if c.__module__.startswith("bayesmodels")]
    for cls in (*bm.Fit.__mro__[1:3], *results, bm.Comparison, bm.Prediction, SeriesFits, Impact):
        calls |= {
            f"{cls.__name__}.{name}": member
            for name, member in vars(cls).items()
            if inspect.isfunction(member) and name[0] != "_" and not hasattr(cls.__base__, name)
        }
    # What users are given, and never make, needs no example of its own.
    not_made = (Exception, bm.Fit, bm.Comparison, bm.Prediction, bm.Evidence)
    return {
        name: call
        for name, call in calls.items()
        if callable(call)
        and not (inspect.isclass(call) and issubclass(call, not_made))
        and call not in (bm.priors.Prior, bm.priors.ScalarPrior)
    }


CALLS = public_calls()


@pytest.mark.parametrize("name", CALLS)
def test_it_has_its_sections(name):
    call, text = CALLS[name], inspect.getdoc(CALLS[name]) or ""
    parameters = [each for each in inspect.signature(call).parameters if each != "self"]
    wanted = ["Parameters"] * bool(parameters) + ["Returns"] * (not inspect.isclass(call))
    for section in (*wanted, "Examples"):
        assert f"\n{section}\n{'-' * len(section)}\n" in text, f"it lacks {section}"


@pytest.mark.parametrize("name", CALLS)
def test_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, report = {"np": np, "pd": pd, "bm": bm}, []
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(CALLS[name]), names, name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    with np.printoptions(legacy="1.25"):
        runner.run(test, out=report.append)
    assert not report, "".join(report)
    assert any(example.want for example in test.examples), "it shows no value"
