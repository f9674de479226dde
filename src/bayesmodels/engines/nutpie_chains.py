"""Running nutpie on a Python function."""

from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.progress import Advance
from bayesmodels.engines.modes import LogDensity
from bayesmodels.errors import MethodError

# nutpie's names, and ArviZ's.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "step_size": "step_size",
    "n_steps": "n_steps",
    "depth": "tree_depth",
    "mean_tree_accept": "acceptance_rate",
    "logp": "lp",
}


def run_chains(
    function: LogDensity,
    starts: Array,
    rng: np.random.Generator,
    at_once: int,
    advance: Advance,
    **options: Any,
) -> tuple[Array, dict[str, Array]]:
    """(chain, draw, size) draws, and (chain, draw) statistics. `options` go to nutpie.

    Each chain is a sampler of its own, since nutpie cannot give a chain a start of its own.
    """
    running: deque[Any] = deque()
    traces = []
    try:
        for chain, start in enumerate(starts):
            running.append(_launch(function, start, int(rng.integers(2**31)), advance, options))
            while running and (len(running) == at_once or chain == len(starts) - 1):
                traces.append(running[0].wait().get_arrow_trace())
                running.popleft()
    except RuntimeError as error:
        raise MethodError(
            f"NUTS could not run ({str(error).splitlines()[0]}). The model's gradient may be "
            "undefined; method='metropolis' needs none."
        ) from None
    finally:
        for sampler in running:
            with suppress(RuntimeError, ValueError):
                sampler.cancel()
    after_tuning = slice(-options["draws"], None)
    z = np.stack(
        [_column(values, "z").reshape(-1, starts.shape[1])[after_tuning] for (values,), _ in traces]
    )
    return z, {
        ours: np.stack([_column(stats, theirs)[after_tuning] for _, (stats,) in traces])
        for theirs, ours in _STATS.items()
    }


def _launch(function: LogDensity, start: Array, seed: int, advance: Advance, options: Any) -> Any:
    import nutpie.compiled_pyfunc

    def record(z: Array) -> dict[str, Array]:
        advance(1)
        return {"z": np.array(z)}

    def jittered(seed: int) -> Array:  # nutpie asks again if the gradient has a zero in it
        return start + np.random.default_rng(seed).normal(0, 1e-6, len(start))

    model = nutpie.compiled_pyfunc.from_pyfunc(
        len(start),
        lambda: function,
        lambda *_: record,
        [np.dtype("float64")],
        [start.shape],
        ["z"],
        make_initial_point_fn=jittered,
    )
    # When it blocks, nutpie takes Ctrl-C to mean "return what you have".
    return nutpie.sample(
        model,
        chains=1,
        cores=1,
        seed=seed,
        progress_bar=False,
        return_raw_trace=True,
        blocking=False,
        **options,
    )


def _column(batch: Any, name: str) -> Array:
    import pyarrow

    column = pyarrow.record_batch(batch).column(name)
    flat = column.flatten() if hasattr(column, "flatten") else column
    return flat.to_numpy(zero_copy_only=False)
