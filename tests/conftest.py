import os
from pathlib import Path

import pandas as pd
import pytest

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"


@pytest.fixture(scope="session")
def reference():
    """Reads a public data set with known answers. Their licences keep them out of the project."""
    if not REFERENCE.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "the reference data are not in ../shared/reference"
        )
    return lambda name, **options: pd.read_csv(REFERENCE / f"{name}.csv", **options)
