"""A user's distributions print with the numbers that they were given."""

import numpy as np
import pymc as pm
import pytest
from scipy import sparse

from bayesmodels.families.custom.printing import distribution

CHAIN = sparse.csr_matrix([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
CASES = {
    "Truncated(Gamma(2, 3), 0, 5)": lambda s: pm.Truncated("v", pm.Gamma.dist(2, 3), 0, 5, shape=3),
    "Truncated(HalfStudentT(3, s), 1, inf)": lambda s: pm.Truncated(
        "v", pm.HalfStudentT.dist(3, s), 1
    ),
    "Censored(Normal(0, s), -inf, 2)": lambda s: pm.Censored("v", pm.Normal.dist(0, s), None, 2),
    "Mixture([0.3, 0.7], Normal([0, 1], s))": lambda s: pm.NormalMixture(
        "v", [0.3, 0.7], [0, 1], sigma=s
    ),
    "Bernoulli(f(s))": lambda s: pm.Bernoulli("v", logit_p=s),
    "CAR(0, ..., 0.5, s, 1)": lambda s: pm.CAR("v", np.zeros(3), CHAIN, 0.5, s),
}


@pytest.mark.parametrize("text", CASES)
def test_a_distribution_is_printed(text):
    with pm.Model() as model:
        variable = CASES[text](pm.HalfNormal("s", 2))
    assert distribution(variable, model) == text
