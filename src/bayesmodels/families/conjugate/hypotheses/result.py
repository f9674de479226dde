"""The result of a test: a fit of the alternative, with its Bayes factor against the null."""

from dataclasses import replace

import numpy as np

from bayesmodels.core.records import record
from bayesmodels.families.conjugate.hypotheses.hypothesis import Hypothesis
from bayesmodels.reports.findings import Finding
from bayesmodels.results.fit import Fit
from bayesmodels.scores.ranking import odds


@record()
class HypothesisFit(Fit):
    """A fit of the alternative hypothesis, with its Bayes factor against the null.

    The posterior is that under the alternative. The Bayes factor is exact whatever the method.
    """

    problem: Hypothesis

    @property
    def log(self) -> float:
        """The log Bayes factor, which is above zero if the data favour the alternative."""
        return self.problem.against_null.log

    @property
    def se(self) -> float:
        """The error of `log` that comes from the method."""
        return self.problem.against_null.se

    @property
    def bayes_factor(self) -> float:
        """The Bayes factor itself, exp(`log`). It is infinite beyond 1e308."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log))

    @property
    def favours(self) -> str:
        """The hypothesis that predicted the data better."""
        return self.problem.against_null.favours

    @property
    def strength(self) -> str:
        """A word for the evidence: weak below 3, moderate to 10, strong to 100, and decisive above."""
        return self.problem.against_null.strength

    @property
    def _answers_quickly(self) -> bool:
        return True

    def _finding(self) -> Finding:
        finding, factor = super()._finding(), self.problem.against_null
        other = factor.b if factor.log >= 0 else factor.a
        sentence = (
            f"The data favour “{factor.favours}” over “{other}” by {odds(abs(factor.log))} to 1, "
            f"which is {factor.strength} evidence."
        )
        table = finding.table and replace(
            finding.table, story=f"These suppose “{factor.a}”. {finding.table.story}"
        )
        return replace(
            finding, title=f"“{factor.a}” or “{factor.b}”?", sentence=sentence, table=table
        )
