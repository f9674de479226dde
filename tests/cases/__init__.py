"""Small examples of every catalogue entry, for the suites that run over all of them.

Each module here lists its `CASES`. The suites find them, and fail if an entry has none.
"""

import importlib
import pkgutil
import warnings
from dataclasses import dataclass, field
from functools import cache

import pytest

import bayesmodels as bm


@dataclass(frozen=True, eq=False)
class Case:
    entry: str
    label: str
    data: tuple
    """The positional arguments of `fit` and `build`."""
    options: dict = field(default_factory=dict)
    held_out: tuple = ()
    """Further observations, as `log_predictive` and `update` take them."""
    inputs: tuple = ()
    """The arguments of `predict`."""
    new_options: dict = field(default_factory=dict)
    """Keyword arguments that go with `held_out`."""

    @property
    def name(self):
        return f"{self.entry}-{self.label}"

    def build(self):
        return getattr(bm, self.entry).build(*self.data, **self.options)

    def fit(self, method="auto"):
        """A fit that tests share. They read its flags, so its warnings are dropped."""
        return _fit(self, method)


@cache
def _fit(case, method):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bm.ConvergenceWarning)
        return getattr(bm, case.entry).fit(*case.data, **case.options, method=method, random_seed=1)


def all_cases():
    modules = [
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    ]
    return [case for module in modules for case in module.CASES]


def first_cases():
    """The first case of each entry."""
    return list({case.entry: case for case in reversed(all_cases())}.values())


def over(cases, quick=None):
    """Parametrise by `case`, keeping each entry on one worker so that it compiles once.

    If some cases are named as `quick`, the others are marked slow.
    """

    def marks(case):
        slow = [] if quick is None or case in quick else [pytest.mark.slow]
        return [pytest.mark.xdist_group(case.entry), *slow]

    return pytest.mark.parametrize(
        "case", [pytest.param(case, id=case.name, marks=marks(case)) for case in cases]
    )


def every_case(quick=None):
    return over(all_cases(), quick)


def every_entry():
    """The first case of each entry, for the checks that cost too much to run on all."""
    return over(first_cases())
