"""How many drivers did Britain's seat-belt law of February 1983 spare? (Harvey and Durbin 1986)

The months before the law forecast those after it. What the forecast overshoots is the effect, if
nothing else changed at that time.
"""

import numpy as np
import pandas as pd
from fcompdata import Seatbelts

from bayesmodels import kalman

months = pd.period_range("1969-01", periods=len(Seatbelts.y), freq="M")
drivers = pd.Series(Seatbelts.y, months, name="drivers")  # killed or seriously injured
petrol = pd.Series(np.log(Seatbelts.xreg["PetrolPrice"]), months, name="log petrol price")
petrol -= petrol.mean()


def percent_change(first: str, steps: int) -> tuple[kalman.KalmanFit, np.ndarray]:
    """The fit to the months before `first`, and draws of how the next ones differ from its forecast."""
    before = months < first
    fit = kalman.auto(drivers[before], regressors=petrol[before], random_seed=0)
    # Whole paths, since the errors of neighbouring months go together.
    totals = fit.forecast(steps, regressors=petrol[~before]).draws().sum(axis=1)
    return fit, 100 * (drivers[~before][:steps].sum() / totals - 1)


for label, first in (("A trial two years early", "1981-02"), ("With the law", "1983-02")):
    fit, change = percent_change(first, 23)
    low, middle, high = np.quantile(change, [0.025, 0.5, 0.975])
    print(f"{label}: {middle:+.0f}% over 23 months (95% interval {low:+.0f}% to {high:+.0f}%).")

after = drivers["1983-02":]
print(
    f"About {after.sum() * (100 / (100 + middle) - 1):,.0f} fewer drivers were killed or badly hurt."
)
figure = fit.plot(regressors=petrol[after.index])
figure.axes[0].plot(after.index.to_timestamp(), after, "o", color="crimson", ms=3, mew=0)
figure.savefig("seat_belts.png")
