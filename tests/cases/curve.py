import numpy as np
from cases import Case

from bayesmodels import priors

rng = np.random.default_rng(0)
x = rng.uniform(10, 16, 70)
y = 20 + 5 * np.sin(x) + rng.normal(0, 0.8, 70)


def case(label, **options):
    return Case("curve", label, (x[:60], y[:60]), options, (x[60:], y[60:]), (x[60:],))


CASES = [
    case("polynomial", size=4),
    case("rbf", basis="rbf", size=4, hyper="ml2"),
    case(
        "spline",
        basis="spline",
        size=5,
        prior=priors.Ridge(priors.Gamma(3, 60), priors.Gamma(2, 1)),
    ),
]
