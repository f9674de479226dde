"""The result of fitting any model by any method."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.progress import with_progress
from bayesmodels.core.records import record
from bayesmodels.engines.choice import run
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.target import Target
from bayesmodels.errors import BayesModelsError, require_known_options, warn_of
from bayesmodels.problem import Data
from bayesmodels.reports.cards import Card
from bayesmodels.reports.printed_tables import NOT_RELIABLE
from bayesmodels.reports.question import Direction, Question
from bayesmodels.results import checks
from bayesmodels.results.comparison import Comparison
from bayesmodels.results.scored_fit import ScoredFit
from bayesmodels.scores.held_out import log_predictive
from bayesmodels.scores.scorecard import DEFAULT_EVIDENCE


@record()
class Fit(ScoredFit):
    """A fitted model. It is immutable; costly answers are computed on first use and cached."""

    candidates: Comparison | None = None
    """The comparison that this fit won, if it was chosen from several."""

    @cached_property
    def comparison(self) -> Comparison:
        """The candidates that were compared or, if there was one model, that alone."""
        return self.candidates or Comparison({self.name: self})

    @property
    def diagnostics(self) -> Diagnostics:
        """The method's checks on itself, and on its choice: `.ok`, and `.problems` in plain words."""
        doubts = self.candidates.doubts if self.candidates else ()
        return self.posterior.diagnostics.adding(*doubts)

    # New observations

    @with_progress("Scoring the rows")
    def log_predictive(self, *new: Any, refits: int | None = None, **options: Any) -> pd.Series:
        """The log density of each held-out row, under the fitted rows alone.

        Parameters
        ----------
        *new, **options
            The rows, given as to `fit`.
        refits
            The most refits for rows beyond the reach of the draws, which are mended as in `loo`.

        Returns
        -------
        Series
            If any row cannot be mended, it warns, and `.attrs["reliable"]` is false.

        Examples
        --------
        >>> fit = bm.gamma_poisson.fit([3, 1, 4], bm.priors.Gamma(2, 1))
        >>> fit.log_predictive([0]).round(3).tolist()  # 10 log(4 / 5)
        [-2.231]
        """
        data = self._read(*new, **options)
        held_out = self.problem.with_data(data)
        terms, doubts = log_predictive(self.scores, held_out, data, refits)
        if held_out.observed.log_jacobian is not None:
            terms = terms + held_out.observed.log_jacobian
        return self._log_densities(terms, held_out.observed.index, doubts)

    @with_progress("Updating")
    def update(self, *new: Any, **options: Any) -> Self:
        """Learn from more data, by the same method and under the same prior.

        Parameters
        ----------
        *new, **options
            The rows, given as to `fit`.

        Returns
        -------
        Fit
            A new one, of all the rows.

        Examples
        --------
        >>> bm.gamma_poisson.fit([3, 1, 4], bm.priors.Gamma(2, 1)).update([5]).point()
        {'rate': 3.0}
        """
        data = self._read(*new, **options)
        problem = self.problem.with_data(self.problem.data.followed_by(data))
        sampling = self.sampling.bound(problem)
        posterior = run(self.engine, Target(problem, sampling.key), sampling)
        warn_of(posterior.diagnostics.problems)
        return replace(
            self, problem=problem, posterior=posterior, sampling=sampling, cache={}, candidates=None
        )

    # Output

    def to_html(
        self,
        path: str | PathLike[str],
        focus: Hashable | None = None,
        title: str | None = None,
        *,
        control: Hashable | None = None,
        better: Direction | None = None,
    ) -> Path:
        """Write a self-contained report: the answer, whether the model fits, and any choice made.

        Parameters
        ----------
        path
            The file, which is replaced only once the page is whole.
        focus
            What the question is about: an input of a regression, a column of a table, a group or a
            parameter. By default a regression leads with any factor that looks like a treatment. A focus
            with a few levels, such as "arm", gets an A/B comparison with a recommendation.
        title
            The page's heading, in place of the report's own.
        control, better
            For an A/B comparison, the level that is the control, and whether a "higher" or a "lower"
            response is better. By default both are guessed from the names, and the page says so.

        Returns
        -------
        Path

        Examples
        --------
        >>> bm.gamma_poisson.fit([3, 1, 4]).to_html("fit.html").name
        'fit.html'
        >>> trial = {"arm": list("aaabbb"), "pain": [5.0, 6.1, 5.9, 3.0, 3.1, 2.9]}
        >>> page = bm.linear.fit("pain ~ arm", trial).to_html("trial.html", "arm", better="lower")
        >>> "choose arm b" in page.read_text(encoding="utf-8")
        True
        """
        from bayesmodels.results import report

        chosen = self.candidates and len(self.candidates.fits) > 1
        outcome = replace(self.comparison._outcome, with_loo=False) if chosen else None
        find = partial(self._answer, Question(focus, control, better))
        gather = partial(report.about_fit, self, find, outcome)
        return report.write(path, gather, title, self._shows_progress)

    @with_progress("Saving")
    def save(self, path: str | PathLike[str]) -> Path:
        """Write the fit, its data and the scores computed so far, for `load` to read.

        Parameters
        ----------
        path
            The netCDF file, which is replaced only once the new one is whole.

        Returns
        -------
        Path

        Examples
        --------
        >>> bm.gamma_poisson.fit([3, 1, 4]).save("fit.nc").name
        'fit.nc'
        """
        from bayesmodels.files.writing import save

        return save(self, self, path)

    def _chosen_from(self, candidates: Comparison) -> Self:
        return replace(self, candidates=candidates)

    def _card(self) -> Card:
        """Gather what printing shows. It starts no costly work."""
        chains, draws = self.posterior.shape
        facts = [self._size_of_data, f"method {self.method}"]
        if self.posterior.kind == "sample":
            facts.append(f"{chains} x {draws:,} draws")
        if evidence := self.cache.get(DEFAULT_EVIDENCE):
            flag = "" if evidence.reliable else " (not reliable)"
            facts.append(f"log evidence {evidence.log:.2f} ± {evidence.se:.2f}{flag}")
        remark = self.problem.evidence_remark if evidence else ""
        if not self.diagnostics.ok:
            facts.append(NOT_RELIABLE)
        lines = [line for line in (*self.notes, remark) if line]
        if self.candidates:
            count, chance = len(self.candidates.fits), self.candidates.probabilities.max()
            lines.insert(0, f"The most probable of {count} candidates ({chance:.0%}).")
        cautions = self.diagnostics.problems
        if self._checks_quickly or "_checks" in vars(self):  # cheap, or made already
            with suppress(BayesModelsError):
                cautions += checks.brief_failures(self._checks)
        elif self.problem.observed.held:
            lines.append("Whether the model suits the data is not yet known: call check().")
        return Card(
            self.name,
            tuple(facts),
            tuple(lines),
            cautions,
            self._printed_table(),
            answer=" ".join(filter(None, (self._printed_answer, self._printed_caption))),
            whole_table=self._whole_table,
        )

    @cached_property
    def _printed_answer(self) -> str:
        """The sentence that a report leads with, if it costs little. Otherwise the table leads."""
        with suppress(BayesModelsError):
            return self._finding().sentence if self._answers_quickly else ""
        return ""

    @property
    def _answers_quickly(self) -> bool:
        """Whether printing may call `_finding`. It is false where that only repeats the summary."""
        return False

    @property
    def _whole_table(self) -> str:
        """The call that gives all of `_printed_table`."""
        return "summary()"

    @property
    def _printed_caption(self) -> str:
        """What a reader needs to understand `_printed_table`."""
        caption = self.problem.description.caption
        return (
            f"In the table: {caption}." if caption and caption not in self._printed_answer else ""
        )

    def _printed_table(self) -> pd.DataFrame:
        """Give the table that printing shows, which is the summary unless the family has a better one."""
        return self.summary().drop(columns="ess_tail", errors="ignore")

    def _log_densities(self, terms: Array, index: pd.Index, doubts: list[str]) -> pd.Series:
        """Label held-out terms and flag them. It warns only of doubts that the fit has not warned of."""
        warn_of([doubt for doubt in doubts if doubt not in self.diagnostics.problems])
        series = pd.Series(terms, index.copy(), name="log_density")
        series.attrs["reliable"] = self.diagnostics.ok and not doubts
        return series

    def _read(self, *new: Any, **options: Any) -> Data:
        """Read a user's new rows, after checking the names of the options."""
        require_known_options(self.problem.read, options)
        return self.problem.read(*new, **options)
