"""Saving and loading t-tests and contingency tests."""

from typing import cast

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.families.conjugate.hypotheses.contingency_problem import ContingencyProblem, Fixed
from bayesmodels.families.conjugate.hypotheses.counts import Counts
from bayesmodels.families.conjugate.hypotheses.result import HypothesisFit
from bayesmodels.families.conjugate.hypotheses.samples import DESIGNS, Samples
from bayesmodels.families.conjugate.hypotheses.ttest_problem import Alternative, TTestProblem
from bayesmodels.files.data import numbers
from bayesmodels.files.document import Part, Texts, read, require, translated
from bayesmodels.files.entries import Entry, register


class TTestOptions(Part):
    scale: float
    alternative: str
    mu: float


class SavedSamples(Part):
    design: str
    values: np.ndarray
    in_b: np.ndarray
    index: pd.Index
    name: str
    notes: Texts
    labels: Texts = ()


class ContingencyOptions(Part):
    fixed: str


class SavedCounts(Part):
    values: np.ndarray
    rows: Texts
    columns: Texts
    notes: Texts
    titles: Texts = ()


def store_ttest(test: TTestProblem) -> tuple[TTestOptions, SavedSamples, None]:
    options = TTestOptions(test.scale, test.alternative, test.mu)
    return options, translated(test.data, SavedSamples, SavedSamples), None


def restore_ttest(options: object, data: object, prior: object) -> TTestProblem:
    test, saved = read(options, TTestOptions), read(data, SavedSamples)
    saved.values = numbers(saved.values, (len(saved.index),), "the sample")
    samples, in_b = translated(saved, Samples, SavedSamples), saved.in_b
    require(saved.design in DESIGNS, "the test has a design")
    require(in_b.dtype == bool and in_b.shape == saved.values.shape, "each value has a sample")
    require(in_b.any() == samples.two and not in_b.all(), "the samples are those of the design")
    require(len(saved.labels) in (0, 2), "two samples are named, or none")
    return TTestProblem.checked(samples, test.scale, cast(Alternative, test.alternative), test.mu)


def store_contingency(
    test: ContingencyProblem,
) -> tuple[ContingencyOptions, SavedCounts, priors.Dirichlet]:
    return (
        ContingencyOptions(test.fixed),
        translated(test.table, SavedCounts, SavedCounts),
        test.prior,
    )


def restore_contingency(
    options: object, data: object, prior: priors.Dirichlet
) -> ContingencyProblem:
    saved = read(data, SavedCounts)
    saved.values = values = numbers(
        saved.values, (len(saved.rows), len(saved.columns)), "the table"
    )
    whole = np.all((values >= 0) & (values % 1 == 0))
    require(whole and min(values.shape) > 1, "the table holds counts")
    require(len(saved.titles) in (0, 2), "both sides of the table are named, or neither")
    table = translated(saved, Counts, SavedCounts)
    fixed = cast(Fixed, read(options, ContingencyOptions).fixed)
    return ContingencyProblem.checked(table, fixed, prior.a)


register(Entry("hypotheses.ttest", (TTestProblem,), HypothesisFit, store_ttest, restore_ttest))
register(
    Entry(
        "hypotheses.contingency",
        (ContingencyProblem,),
        HypothesisFit,
        store_contingency,
        restore_contingency,
    )
)
