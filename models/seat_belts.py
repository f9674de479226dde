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

for label, start, end in (
    ("A trial two years early", "1981-02", "1982-12"),
    ("With the law", "1983-02", "1984-12"),
):
    impact = kalman.impact(drivers[:end], start, regressors=petrol[:end], random_seed=0)
    change = 100 * impact.effects().loc["relative"]
    interval = f"95% interval {change.lower:+.0f}% to {change.upper:+.0f}%"
    print(f"{label}: {change['mean']:+.0f}% over 23 months ({interval}).")

spared = -impact.effects().loc["cumulative", "mean"]
print(f"About {spared:,.0f} fewer drivers were killed or badly hurt.")
impact.plot().savefig("seat_belts.png")
