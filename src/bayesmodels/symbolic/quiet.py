"""Keeping our dependencies' chatter away from users."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

# These add warning filters when imported, which must not happen inside `quiet`: it would drop them.
import pymc  # noqa: F401
import pytensor.link.numba.dispatch  # noqa: F401
from numba.core.errors import NumbaWarning

_LOCK = threading.RLock()


@contextmanager
def quiet() -> Iterator[None]:
    """Silence PyMC and PyTensor for a while.

    It admits one thread at a time, since neither warning filters nor graph building are
    thread-safe.
    """
    with _LOCK, warnings.catch_warnings(), np.errstate(all="ignore"):
        for category in (RuntimeWarning, FutureWarning, DeprecationWarning, NumbaWarning):
            warnings.simplefilter("ignore", category)
        warnings.filterwarnings("ignore", module=r"(pymc|pytensor|numba|nutpie|arviz|rich)")
        loggers = [logging.getLogger(name) for name in ("pymc", "pytensor")]
        levels = [logger.level for logger in loggers]
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
