"""Gathering what the HTML report shows, and writing it."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

from bayesmodels.core.progress import progress
from bayesmodels.errors import counted, listing
from bayesmodels.files.container import FilePath, replacing
from bayesmodels.reports.report import Report
from bayesmodels.results import verdict
from bayesmodels.results.comparison import Comparison
from bayesmodels.results.fit import Fit
from bayesmodels.results.report import explanations, ranking
from bayesmodels.results.report.model import model_section
from bayesmodels.results.same_data import fingerprint

MOST_SECTIONS = 20
LIBRARIES = ("bayesmodels", "pymc", "pytensor", "nutpie", "arviz", "numba", "numpy", "scipy")


def write_comparison_report(comparison: Comparison, path: FilePath, sensitivity: bool) -> Path:
    if len(comparison.fits) + len(comparison.failures) == 1:
        return write_fit_report(next(iter(comparison.fits.values())), path)
    show = all(fit.sampling.progressbar for fit in comparison.fits.values())
    # The file is opened first, so that a bad path fails before the work and not after it.
    with replacing(path) as temporary, progress("Writing the report", 3, show) as advance:
        table = comparison.table
        fits = {name: comparison.fits[name] for name in table.index if name in comparison.fits}
        advance(1)
        parts = explanations.occam(comparison) | explanations.rows(comparison)
        parts |= explanations.sensitivity(comparison) if sensitivity else {}
        advance(1)
        report = Report(
            title="Which model do the data support?",
            subtitle=(
                f"{counted(len(table), 'model')} of {_data(fits[comparison.best])}, "
                f"ranked by {verdict.NAMES[comparison.by]}."
            ),
            verdict=verdict.headline(comparison),
            caveats=verdict.caveats(comparison),
            ranking=ranking.ranking(comparison),
            ranking_note=ranking.prior_note(comparison),
            models=[model_section(name, fit) for name, fit in list(fits.items())[:MOST_SECTIONS]],
            omitted=max(0, len(fits) - MOST_SECTIONS),
            record=_record(fits),
            **parts,
        )
        temporary.write_text(report.html(), encoding="utf-8")
    return Path(path)


def write_fit_report(fit: Fit, path: FilePath) -> Path:
    with replacing(path) as temporary:
        outcome = (
            "passed its own checks" if fit.diagnostics.ok else "has problems, so treat it with care"
        )
        report = Report(
            title=fit.name,
            subtitle=f"A model of {_data(fit)}.",
            verdict=(
                f"This fit {outcome}. The checks are of the computation; the pictures below show "
                "whether the model suits the data."
            ),
            caveats=fit.diagnostics.problems,
            models=[model_section(fit.name, fit, scores=True)],
            record=_record({fit.name: fit}),
        )
        temporary.write_text(report.html(), encoding="utf-8")
    return Path(path)


def _data(fit: Fit) -> str:
    observed = fit.problem.observed
    return f"{counted(len(observed), 'row')} of {listing(observed.columns, most=4)}"


def _record(fits: Mapping[str, Fit]) -> dict[str, str]:
    observed = next(iter(fits.values())).problem.observed
    seeds = {name: fit.sampling.seed for name, fit in fits.items()}
    shared = len(set(seeds.values())) == 1
    return {
        "Data": f"{counted(len(observed), 'row')}, {counted(len(observed.columns), 'column')}",
        "Fingerprint": f"{fingerprint(observed)} (SHA-256 of the observed values)",
        "Seeds": str(next(iter(seeds.values())))
        if shared
        else "; ".join(f"{n}: {s}" for n, s in seeds.items()),
        "Versions": ", ".join(
            [
                f"Python {platform.python_version()}",
                *(f"{name} {version(name)}" for name in LIBRARIES),
            ]
        ),
    }
