"""Scores that start from the best fit: BIC, AIC, description length and the Occam factor."""

import numpy as np

from bayesmodels.core.arrays import Array, as_draws
from bayesmodels.core.display import OneLiner
from bayesmodels.core.labelled import in_order
from bayesmodels.core.records import record
from bayesmodels.errors import DataError
from bayesmodels.problem import Observed, Optimum, Problem

FINEST_DECIMALS = 6
"""Data with no last decimal place are coded to a millionth of their spread, about single precision."""


@record(eq=True)
class BestFit:
    """The maximum of the log likelihood, in the user's units."""

    log_likelihood: float
    n_parameters: int
    n_rows: int
    problems: tuple[str, ...] = ()

    @property
    def reliable(self) -> bool:
        return not self.problems

    @property
    def note(self) -> str:
        return " ".join(self.problems)

    @property
    def bic(self) -> float:
        """Schwarz's criterion, -2 log L + parameters x log(rows)."""
        return float(-2 * self.log_likelihood + self.n_parameters * np.log(self.n_rows))

    @property
    def aic(self) -> float:
        """Akaike's criterion, -2 log L + 2 x parameters."""
        return -2 * self.log_likelihood + 2 * self.n_parameters


@record(eq=True)
class Occam(OneLiner):
    """MacKay's split: log evidence = best-fit log likelihood + log Occam factor."""

    log_likelihood: float
    log_factor: float
    """What the model pays for the range of data that it could have explained."""
    reliable: bool = True
    note: str = ""

    @property
    def log_evidence(self) -> float:
        return self.log_likelihood + self.log_factor

    def __repr__(self) -> str:
        flag = f"{'' if self.reliable else ' NOT RELIABLE.'} {self.note}".rstrip()
        return (
            f"log evidence {self.log_evidence:.2f} = best-fit log likelihood "
            f"{self.log_likelihood:.2f} + log Occam factor {self.log_factor:.2f}.{flag}"
        )


@record(eq=True)
class CodeLength(OneLiner):
    """A two-part code, in bits. Shorter is better."""

    model_bits: float
    """The bits that state the parameters: half of log2(rows) for each."""
    data_bits: float
    """The bits that state the data, given the best fit."""
    precision: tuple[float, ...]
    """The width to which each column is coded. Empty for discrete data."""
    reliable: bool = True
    note: str = ""

    @property
    def bits(self) -> float:
        """The whole length."""
        return self.model_bits + self.data_bits

    def __float__(self) -> float:
        return self.bits

    def __repr__(self) -> str:
        widths = ", ".join(f"{width:g}" for width in self.precision[:6])
        coding = f", coded to {widths}" if widths else ""
        flag = "" if self.reliable else f" NOT RELIABLE. {self.note}"
        return (
            f"{self.bits:.1f} bits = {self.model_bits:.1f} for the model + {self.data_bits:.1f} for "
            f"the data{coding}.{flag}"
        )


def best_fit(problem: Problem, optimum: Optimum) -> BestFit:
    """Compute the figures that the criteria need, from the maximum likelihood point."""
    draws, observed = as_draws(optimum.point), problem.observed
    with np.errstate(all="ignore"):
        total = problem.joint_log_likelihood(draws)[0]
    total += observed.total_jacobian
    empty_rows = int(np.isnan(observed.values).all(axis=1).sum()) if observed.held else 0
    rows = len(observed) - empty_rows
    return BestFit(float(total), problem.description.n_parameters, rows, optimum.problems)


def code_length(best: BestFit, observed: Observed, precision: Array | float | None) -> CodeLength:
    """Compute the two-part code. The default precision depends on the data alone, so models share it."""
    log_probability, widths = best.log_likelihood, np.empty(0)
    if not observed.discrete:
        precision = in_order(precision, [observed.columns], "precision")
        widths = _resolution(observed.values) if precision is None else np.array(precision, float)
        if widths.size not in (1, len(observed.columns)) or not np.all(widths > 0):
            raise DataError(
                f"precision must be above zero, once or for each column: {precision!r}."
            )
        log_probability += float(np.sum(~np.isnan(observed.values) * np.log(widths)))
    return CodeLength(
        float(best.n_parameters * np.log2(best.n_rows) / 2),
        float(-log_probability / np.log(2)),
        tuple(np.atleast_1d(widths).tolist()),
        best.reliable,
        best.note,
    )


def _resolution(values: Array) -> Array:
    """Return the last recorded decimal place of each column of (rows, columns) values."""
    widths = []
    for column in values.T:
        column = column[~np.isnan(column)]
        spread = np.std(column) or np.abs(column).max() if len(column) else 0.0
        leading_power = int(np.floor(np.log10(spread or 1.0)))
        for power in range(leading_power, leading_power - FINEST_DECIMALS - 1, -1):
            steps = column / 10.0**power
            if np.allclose(steps, np.round(steps), rtol=0, atol=1e-4):
                break
        widths.append(10.0**power)
    return np.array(widths)
