"""A model for PyMC's gradient-free samplers to be set up on, before they get our density.

Given the real model they would compile it again, without its fast likelihood, and work in its
raw units, in which their fixed tolerances fail.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pymc as pm
import pytensor

from bayesmodels.symbolic.quiet import quiet


@contextmanager
def stand_in(size: int) -> Iterator[tuple[pm.Model, dict[str, Any]]]:
    """A model of one vector `z`, and the options with which a sampler compiles nothing."""
    with quiet(), pytensor.config.change_flags(mode="FAST_COMPILE"), pm.Model(model=None) as model:
        pm.Normal("z", shape=size)
        yield model, {"compile_kwargs": {"mode": "FAST_COMPILE"}}
