"""Which of three checkout pages converts best, and what would it cost to choose it now?

The visitors are simulated, with true rates of 4.0%, 4.2% and 4.9%.
"""

import numpy as np
import pandas as pd

import bayesmodels as bm
from bayesmodels import beta_bernoulli

rng = np.random.default_rng(1)
rates = pd.Series({"current": 0.040, "shorter": 0.042, "one-click": 0.049})
page = rng.choice(rates.index, 30_000)
bought = rng.random(len(page)) < rates[page].to_numpy()

fit = beta_bernoulli.fit(pd.Series(bought, name="bought"), groups=page, random_seed=1)
chances = fit.probability_best()
print(fit.summary(), chances, sep="\n\n", end="\n\n")

# Do the pages differ at all?
print(bm.compare({"pages differ": fit, "one rate": beta_bernoulli.fit(bought)}).verdict)


def sales_lost(choice: str, draws: dict[str, np.ndarray]) -> np.ndarray:
    """For each 100,000 visitors, against the page that is truly best."""
    return 1e5 * (draws["p"].max(axis=1) - draws["p"][:, chances.index.get_loc(choice)])


choice = fit.decide(sales_lost, list(chances.index))
print(
    f"Choose {choice!r}: it is best with probability {chances[choice]:.0%}, and is expected to lose "
    f"{sales_lost(choice, fit.draws).mean():.1f} sales in 100,000 visitors."
)
fit.plot().savefig("ab_test.png")
print("Wrote", fit.to_html("ab_test.html", focus="page", control="current", better="higher"))
