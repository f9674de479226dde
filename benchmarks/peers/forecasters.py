"""statsforecast's AutoETS and MSTL. It pins old libraries, so this runs alone, in any Python that has it.

It reads a list of [values, period, horizon] as JSON, and writes for each the point forecast, the
ends of the 95% interval, and the CPU seconds. A list of periods asks for MSTL.
"""

import json
import sys
import time
import warnings

import numpy as np
from statsforecast.models import MSTL, AutoETS


def forecast(
    values: list[float], period: int | list[int], horizon: int
) -> tuple[list[list[float]], float]:
    start = time.process_time()
    model = MSTL(period) if isinstance(period, list) else AutoETS(period)
    found = model.forecast(np.array(values, float), horizon, level=[95])
    return [found[key].tolist() for key in ("mean", "lo-95", "hi-95")], time.process_time() - start


if __name__ == "__main__":
    tasks = json.load(sys.stdin)
    with warnings.catch_warnings(action="ignore"):
        forecast(*tasks[0])
        json.dump([forecast(*task) for task in tasks], sys.stdout)
