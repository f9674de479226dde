"""Gathering what the HTML report shows, and writing it."""

import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from bayesmodels.core.progress import progress
from bayesmodels.errors import BayesModelsError, DataError, counted
from bayesmodels.files.container import FilePath, replacing
from bayesmodels.reports import explanations
from bayesmodels.reports.findings import Finding, joined
from bayesmodels.reports.question import Question
from bayesmodels.reports.report import ChoiceSection, ModelSection, Passage, Report
from bayesmodels.reports.standings import standings
from bayesmodels.reports.verdict import ComparisonOutcome
from bayesmodels.results import checks
from bayesmodels.results import report_parts as parts
from bayesmodels.results.base import BaseFit
from bayesmodels.results.same_data import fingerprint
from bayesmodels.scores.ranking import Ranking

LABEL = "Writing the report"
NOT_FIRM = (
    "Other reasonable priors would have chosen another form of the model, so that is not firm."
)
MOST_SECTIONS = 20
"""The models that get a section of their own. The rest are only ranked, to keep the page light."""
MOST_LEADERS = 4
"""The models that are explained and refitted under other priors, at two more fits each."""
CONTENDER_NATS = 4.6
"""About 100 to 1. Beyond the first two, a model further behind is not among the leaders."""
LIBRARIES = ("bayesmodels", "pymc", "pytensor", "nutpie", "arviz", "numba", "numpy", "scipy")
"""Those whose versions could change a result, and are recorded on the page."""

type Sensitivity = Callable[..., pd.DataFrame]


def write(path: FilePath, gather: Callable[[], Report], title: str | None, show: bool) -> Path:
    """Gather a report and write it, under the user's `title` if there is one. `show` is for the bar.

    The file is opened first, so that a bad path fails before the work.
    """
    with replacing(path) as temporary, progress(LABEL, None, show):
        report = gather()
        report = report if title is None else replace(report, title=str(title))
        temporary.write_text(report.html(), encoding="utf-8")
    return Path(path)


def about_fit(
    fit: BaseFit, find: Callable[[], Finding], outcome: ComparisonOutcome | None = None
) -> Report:
    """Gather the report on one fit, which leads with what `find` gives.

    `outcome` is that of the choice that led to it, if there was one.
    """
    with progress(LABEL, 4, False) as advance:
        finding = find()
        advance(1)
        answer = parts.answer(finding, fit.notes)
        advance(1)
        suitability = parts.suitability(fit)
        advance(1)
        details = parts.details(fit.name, fit, scores=True)
        return Report(
            title=answer.title,
            subtitle=f"A Bayesian analysis of {fit._size_of_data} of data.",
            answer=answer,
            suitability=suitability,
            caveats=(*fit.posterior.diagnostics.problems, *(outcome.caveats if outcome else ())),
            choice=replace(_choice(outcome), is_automatic=True) if outcome else None,
            models=[replace(details, pictures=parts.drawn(finding.technical_pictures))],
            record={"Model": fit.name, **_provenance({fit.name: fit})},
        )


def about_series(
    fits: Mapping[str, BaseFit], finding: Finding, count: int, caveats: Sequence[str]
) -> Report:
    """Gather the report on `count` separate series, of which it shows these."""
    symptoms, advice, models = list[str](), list[str](), list[ModelSection]()
    with progress(LABEL, len(fits) + 1, False) as advance:
        answer = parts.answer(finding, ())
        for name, fit in fits.items():
            advance(1)
            if told := parts.symptoms(results := fit.check()):
                symptoms.append(f"{name}: {' '.join(told)}")
            advice += [f"{name}: {failure}" for failure in checks.failures(results)]
            models.append(parts.details(f"of {name}: {fit.name}", fit))
    sentence = "None of the models shown failed a check against its data."
    if symptoms:
        sentence = (
            f"For {len(symptoms)} of the {len(fits)} series shown, the model failed a check, so those "
            "intervals may mislead, as told below."
        )
    shown = f" Only {len(fits)} are shown, by their size." if count > len(fits) else ""
    return Report(
        title=finding.title,
        subtitle=f"Each series has a Bayesian model of its own.{shown}",
        answer=answer,
        suitability=Passage("", sentence, (), {}, advice, symptoms=symptoms),
        caveats=caveats,
        choice=None,
        models=models,
        record={
            key: text for key, text in _provenance(fits).items() if key in ("Seeds", "Versions")
        },
    )


def about_comparison(
    fits: Mapping[str, BaseFit],
    best: BaseFit,
    outcome: ComparisonOutcome,
    sensitivity: Sensitivity | None,
    question: Question,
) -> Report:
    """Gather the report on a comparison.

    `best` is the first in the ranking, or the choice that a family made among these. It gives the
    answer, unless it lacks the question's focus.
    """
    leaders = _leaders(outcome.scores(outcome.by))
    names = [name for name in outcome.order if name in fits]
    with progress(LABEL, 6, False) as advance:
        rivals = [] if outcome.swept else names[1:]
        in_order = {names[0]: best} | {name: fits[name] for name in rivals}
        source, finding = _first_answer(in_order, question)
        answer = parts.answer(finding, in_order[source].notes)
        advance(1)
        choice = _choice(outcome)
        advance(1)
        choice, doubts = _explained(choice, fits, leaders, outcome), list[str]()
        advance(1)
        if sensitivity and outcome.by in ("evidence", "loo", "waic") and len(leaders) > 1:
            table = sensitivity(models=leaders)
            choice = replace(choice, sensitivity=explanations.sensitivity(table, leaders))
            doubts = explanations.overturned(table, leaders) if outcome.has_winner else []
            if outcome.swept:  # the candidates' names mean nothing to the reader
                doubts = [f"{NOT_FIRM} See the ranking. {doubt}" for doubt in doubts]
        advance(1)
        models = []
        for name in names[:MOST_SECTIONS]:
            model = parts.details(name, fits[name], pictured=name in leaders and name in rivals)
            pictures = parts.drawn(finding.technical_pictures) if name == source else {}
            outsider = outcome.swept and name != names[0]
            models.append(
                replace(model, pictures={**model.pictures, **pictures}, outsider=outsider)
            )
        advance(1)
        count = counted(len(outcome.order), "model")
        subtitle = f"A Bayesian analysis of {best._size_of_data} of data, by the best of {count}."
        if source != names[0]:
            subtitle = (
                f"The best of these {count} leaves out {question.focus}, so the answer is from "
                f"{source!r}, the best that has it."
            )
        return Report(
            title=answer.title,
            subtitle=subtitle,
            answer=answer,
            suitability=parts.suitability(in_order[source]),
            caveats=(*in_order[source].posterior.diagnostics.problems, *outcome.caveats, *doubts),
            choice=choice,
            models=models,
            omitted=len(names) - len(models),
            record={"Model": source, **_provenance(fits)},
        )


def _first_answer(fits: Mapping[str, BaseFit], question: Question) -> tuple[str, Finding]:
    """Return the name and the finding of the first of these fits that can answer the question."""
    refusals = []
    for name, fit in fits.items():
        try:
            return name, fit._answer(question)
        except DataError as refusal:
            if question.focus is None:
                raise
            refusals.append(refusal)
    raise refusals[0]


def _choice(outcome: ComparisonOutcome) -> ChoiceSection:
    """Make the section on the choice of model.

    A family chooses by evidence, so its LOO and its improbable candidates are kept out of
    the first table.
    """
    whole = standings(outcome.order, outcome)
    if not outcome.swept:
        return ChoiceSection(outcome.headline, whole, None, remarks=outcome.remarks)
    brief = standings(outcome.probable, replace(outcome, with_loo=False))
    return ChoiceSection(
        outcome.headline, brief, None if brief == whole else whole, is_automatic=True
    )


def _explained(
    choice: ChoiceSection,
    fits: Mapping[str, BaseFit],
    leaders: list[str],
    outcome: ComparisonOutcome,
) -> ChoiceSection:
    """Add why the leaders rank as they do: their Occam factors, and the rows on which they differ."""
    evidence, splits = outcome.scores("evidence"), {}
    for name in leaders:
        if np.isfinite(evidence.merit[name]):
            with suppress(BayesModelsError):
                splits[name] = fits[name].scores.occam()
    paired = next(iter(fits.values())).problem.observed  # its order is that of the pointwise terms
    rows = explanations.rows(leaders, outcome.scores("loo"), paired)
    return replace(choice, occam=explanations.occam(splits, evidence), rows=rows)


def _leaders(ranking: Ranking) -> list[str]:
    """Name the first two models, and the next few if they are within `CONTENDER_NATS` of the first."""
    merit = ranking.merit[ranking.ranked[:MOST_LEADERS]]
    return list(merit.index[(merit > merit.max() - CONTENDER_NATS) | (np.arange(len(merit)) < 2)])


def _data_in_words(fit: BaseFit) -> str:
    """Count the rows, and name the columns if they are few."""
    observed = fit.problem.observed
    rows = fit._size_of_data
    return f"{rows} of {joined(observed.columns)}" if len(observed.columns) <= 4 else rows


def _provenance(fits: Mapping[str, BaseFit]) -> dict[str, str]:
    """Gather what a reader needs to repeat the work: the data's digest, the seeds and the versions."""
    observed = (first_fit := next(iter(fits.values()))).problem.observed
    seeds = {name: str(fit.sampling.seed) for name, fit in fits.items()}
    first, *others = set(seeds.values())
    versions = (f"{name} {version(name)}" for name in LIBRARIES)
    return {
        "Data": _data_in_words(first_fit),
        "Fingerprint": f"{fingerprint(observed)} (a digest of the observed values)",
        "Seeds": "; ".join(f"{name}: {seed}" for name, seed in seeds.items()) if others else first,
        "Versions": ", ".join([f"Python {platform.python_version()}", *versions]),
    }
