"""Every entry's defaults against fixed truths. Run it as `python -m benchmarks.calibration.defaults`.

Words as arguments, such as the names of entries, run only the rows that have one of them.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.calibration import (
    family_designs,
    group_designs,
    other_designs,
    regression_designs,
    selection_designs,
    special_designs,
    uneven_designs,
)
from benchmarks.calibration.trial import Coverage, Design, coverage
from benchmarks.tables import markdown, rewrite_section

DESIGNS = [
    *regression_designs.DESIGNS,
    *selection_designs.DESIGNS,
    *family_designs.DESIGNS,
    *group_designs.DESIGNS,
    *uneven_designs.DESIGNS,
    *other_designs.DESIGNS,
    *special_designs.DESIGNS,
]
SLOW = ("glm", "curve", "pca", "kalman", "hmm")
SLOW_DESIGNS = [
    *selection_designs.DESIGNS,
    *family_designs.DESIGNS,
    *group_designs.DESIGNS,
    *uneven_designs.DESIGNS,
    *special_designs.DESIGNS,
]

KNOWN_MISSES = {"student_t: three outliers with leverage"}
"""Designs that the likelihood itself does not cover, under any prior. The docs give the reason."""


def on_trial(place: int) -> Coverage:
    """Run the design at this place. A worker gets only that, since designs do not pickle."""
    design = DESIGNS[place]
    return coverage(
        design,
        100 if design.entry in SLOW or design.name in {d.name for d in SLOW_DESIGNS} else 300,
    )


def row(design: Design, found: Coverage) -> dict[str, str]:
    return {
        "design": f"`{design.entry}`, {design.name}",
        "covers": f"{found.ours:.1%}" if found.passes(0) else f"**{found.ours:.1%}**",
        "classical": "" if np.isnan(found.classical) else f"{found.classical:.1%}",
        "width": "" if np.isnan(found.width) else f"{found.width:.2f}",
    }


def main(words: list[str]) -> int:
    """Run the designs whose entry or name has one of these words, or else all of them."""
    designs = [d for d in DESIGNS if not words or any(w in f"{d.entry} {d.name}" for w in words)]
    with ProcessPoolExecutor(2) as pool:
        results = list(pool.map(on_trial, map(DESIGNS.index, designs)))
    rows = list(map(row, designs, results))
    rewrite_section("calibration.md", "defaults", markdown(rows), partial=bool(words))
    missed = {
        d.name for d, found in zip(designs, results, strict=True) if not found.passes(errors=2)
    }
    return int(bool(missed - KNOWN_MISSES))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
