"""Running nutpie's No-U-Turn Sampler on a log density that is a Python function."""

from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.progress import Advance
from bayesmodels.engines.modes import LogDensity
from bayesmodels.errors import MethodError

START_JITTER = 1e-6
"""nutpie rejects a start whose gradient holds a zero, and asks for another. This much noise avoids
that without moving the start."""

# The sampler's statistics that are kept: nutpie's name for each, and ArviZ's.
_ARVIZ_NAMES = {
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
    """Run one chain from each of the (chain, size) `starts`, with `at_once` of them at a time.

    It returns the (chain, draw, size) draws after tuning, and their (chain, draw) statistics.
    `options` go to `nutpie.sample`. Each chain is a separate nutpie sampler, since one sampler
    cannot be given a start for each chain.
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
        arviz_name: np.stack([_column(stats, nutpie_name)[after_tuning] for _, (stats,) in traces])
        for nutpie_name, arviz_name in _ARVIZ_NAMES.items()
    }


def _launch(
    function: LogDensity, start: Array, seed: int, advance: Advance, options: dict[str, Any]
) -> Any:
    """Start one chain in the background, and return nutpie's handle on it."""
    import nutpie.compiled_pyfunc

    def record(z: Array) -> dict[str, Array]:
        advance(1)
        return {"z": np.array(z)}

    def jittered(seed: int) -> Array:
        return start + np.random.default_rng(seed).normal(0, START_JITTER, len(start))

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


def _column(batch: object, name: str) -> Array:
    """Return one column of an Arrow record batch, flattened if its cells are lists."""
    import pyarrow

    column = pyarrow.record_batch(batch).column(name)
    flat = column.flatten() if hasattr(column, "flatten") else column
    return flat.to_numpy(zero_copy_only=False)
