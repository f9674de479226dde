"""Did the Nile's flow drift, or did it drop when the first Aswan dam was begun in 1899?"""

import pandas as pd
from statsmodels.datasets import nile

import bayesmodels as bm
from bayesmodels import kalman

frame = nile.load_pandas().data
flow = pd.Series(frame["volume"].to_numpy(), frame["year"].astype(int), name="flow")
after = pd.Series(flow.index >= 1899, flow.index, name="from 1899")

drift = kalman.fit(flow, random_seed=0)
drop = kalman.fit(flow, regressors=after, random_seed=0)
print(bm.compare({"drift": drift, "drift and a drop": drop}).verdict)
print("The year was chosen after seeing the data, which flatters the drop.")

low, high = drop.interval("coef").iloc[0]
print(f"From 1899 the flow changed by {low:.0f} to {high:.0f} hundred million cubic metres a year.")
print(drop.forecast(regressors=[1, 1, 1]).to_frame().round())
drop.plot(regressors=[1] * 20).savefig("nile_flow.png")
