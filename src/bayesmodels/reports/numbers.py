"""Tables of numbers as text, each to the digits that mean something."""

from typing import Any

import numpy as np
import pandas as pd

_COLUMN_FORMATS = {"ess_bulk": ",.0f", "ess_tail": ",.0f", "r_hat": ".3f"}
_COLUMN_FORMATS |= dict.fromkeys(
    ("probability", "probability_greater", "stacking_weight", "inclusion"), ".3f"
)
_COLUMN_FORMATS |= dict.fromkeys(
    ("log_evidence", "log_evidence_se", "elpd_diff", "elpd_diff_se"), ".2f"
)
_COLUMN_FORMATS |= dict.fromkeys(("bic", "aic", "mdl"), ".1f")


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Write every cell of a table as text. A row with an `sd` is shown to about three digits of that."""
    spreads = table["sd"] if "sd" in table else np.full(len(table), np.nan)
    cells = {
        column: [
            _cell(value, sd, _COLUMN_FORMATS.get(str(column)))
            for value, sd in zip(values, spreads, strict=True)
        ]
        for column, values in table.items()
    }
    return pd.DataFrame(cells, index=table.index)


def percent(probability: float) -> str:
    """Write a probability as a percentage that never reads as certain or impossible."""
    if probability > 0.999:
        return "over 99.9%"
    if probability < 0.001:
        return "under 0.1%"
    return f"{probability:.0%}" if 0.02 <= probability <= 0.98 else f"{probability:.1%}"


def _cell(value: Any, sd: float, style: str | None) -> str:
    """Write one value, in its column's format if that has one, and otherwise to suit its row's `sd`."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "NO"
    if isinstance(value, str) or pd.isna(value):
        return "" if pd.isna(value) else value
    if style:
        return format(value + 0.0, style)
    if not (0 < sd < np.inf and np.isfinite(value)):
        return f"{value:.5g}"
    decimals = 2 - int(np.floor(np.log10(sd)))
    if -5 <= decimals <= 6:
        return f"{value:z,.{max(decimals, 0)}f}"
    digits = int(np.clip(np.floor(np.log10(abs(value) or sd)) + decimals, 1, 15))
    return f"{value:.{digits}e}"
