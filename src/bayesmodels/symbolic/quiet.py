"""Keeping the warnings and log messages of PyMC, PyTensor and Numba away from users."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

# These set up their loggers and filters when imported, which must not happen inside `quiet`.
import pymc  # noqa: F401
import pytensor.link.numba.dispatch  # noqa: F401
from numba.core.errors import NumbaWarning

from bayesmodels.core.threads import restored_filters
from bayesmodels.numerics.numba_internals import tolerant_caches

_LOCK = threading.RLock()


@contextmanager
def quiet() -> Iterator[None]:
    """Silence PyMC and PyTensor for a while.

    It admits one thread at a time, since graph building is not thread-safe.
    """
    with _LOCK, restored_filters, tolerant_caches(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", category=NumbaWarning)
        warnings.filterwarnings("ignore", module=r"(pymc|pytensor|numba|nutpie|arviz|rich)\b")
        loggers = [logging.getLogger(name) for name in ("pymc", "pytensor")]
        levels = [logger.level for logger in loggers]
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
