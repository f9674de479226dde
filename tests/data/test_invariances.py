"""Row order, column order, units and the seed change nothing that they should not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesmodels as bm

rng = np.random.default_rng(0)
ROWS = 80
FRAME = pd.DataFrame(
    rng.normal(size=(ROWS, 3)) + np.outer(rng.choice([-3, 3], ROWS), [1, 2, 1]), columns=list("abc")
)

# name: the fit, the columns that it scores, and whether they must share one unit
MODELS = {
    "linear": (lambda f, **o: bm.linear.fit("c ~ .", f, **o), "c", False),
    "curve": (lambda f, **o: bm.curve.fit(f.a, f.c, "spline", 6, **o), "c", False),
    "glm": (lambda f, **o: bm.glm.fit("c ~ .", f, family="student_t", **o), "c", False),
    "normal": (bm.normal.fit, "abc", False),
    "gmm": (lambda f, **o: bm.gmm.fit(f, 2, **o), "abc", False),
    "pca": (lambda f, **o: bm.pca.fit(f, 1, **o), "abc", True),
    "kalman": (lambda f, **o: bm.kalman.fit(f.c.sort_index(), **o), "c", False),
}
SAMPLED = ("glm", "gmm", "pca", "kalman")


def check(name, rows, columns, powers, offset, seed):
    fit, scored, shared = MODELS[name]
    units = pd.Series(10.0 ** np.array([powers[0]] * 3 if shared else powers), FRAME.columns)
    changed = ((FRAME + offset) * units).iloc[rows, columns]
    before, after = fit(FRAME, random_seed=0).evidence(), fit(changed, random_seed=seed).evidence()
    expected = before.log - ROWS * np.log(units[list(scored)]).sum()
    # An offset of 1e9 leaves each value seven digits.
    assert after.log == pytest.approx(expected, abs=4 * np.hypot(before.se, after.se) + 1e-3)


CHANGES = {
    "rows": st.permutations(range(ROWS)),
    "columns": st.permutations(range(3)),
    "powers": st.lists(st.sampled_from([-9, 9, 0, 3]), min_size=3, max_size=3),
    "offset": st.sampled_from([1e9, 0, -1e4]),
    "seed": st.integers(1, 10**6),
}


@pytest.mark.parametrize("name", [name for name in MODELS if name not in SAMPLED])
@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(**CHANGES)
def test_exact_evidences(name, **changes):
    check(name, **changes)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in SAMPLED]
)
@settings(max_examples=3, deadline=None, derandomize=True, database=None, phases=["generate"])
@given(**CHANGES)
def test_sampled_evidences(name, **changes):
    check(name, **changes)
