"""The directive `reference`, which documents every public name from its docstring."""

import inspect
from collections.abc import Iterator
from typing import Any

from docutils.nodes import Node
from docutils.parsers.rst import Parser
from docutils.utils import new_document
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

import bayesmodels as bm
from bayesmodels import estimators, extend
from bayesmodels.families.series.impact import Impact
from bayesmodels.families.series.many_series import SeriesFits
from bayesmodels.families.series.result import States
from bayesmodels.results.checks import Statistic
from bayesmodels.scores import criteria, pointwise, ranking

VALUES = (
    *(pointwise.PredictiveScore, ranking.BayesFactor, ranking.Ranking),
    *(criteria.Occam, criteria.CodeLength, States, SeriesFits, Impact, Statistic),
)


def sections() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each one's title, the module that its names are shown under, and its values by name."""
    public = {name: getattr(bm, name) for name in bm.__all__}
    modules = {n: each for n, each in public.items() if inspect.ismodule(each)}
    for name, module in (modules | {"estimators": estimators, "extend": extend}).items():
        names = sorted(module.__all__, key=lambda each: (each != "fit", each == "build"))
        yield name, "bayesmodels", {f"{name}.{n}": getattr(module, n) for n in names}
    rest = {name: each for name, each in public.items() if name not in modules}
    errors = {n: c for n, c in rest.items() if inspect.isclass(c) and issubclass(c, Exception)}
    engines = {n: c for n, c in rest.items() if c.__module__.startswith("bayesmodels.engines")}
    functions = {n: each for n, each in rest.items() if inspect.isfunction(each)}
    yield "Functions", "bayesmodels", functions
    results = {n: c for n, c in rest.items() if n not in errors | engines | functions}
    yield "Results", "bayesmodels", results
    yield "What each family's fit adds", "", {c.__name__: c for c in descendants(bm.Fit)}
    yield "Scores and other values", "", {c.__name__: c for c in VALUES}
    yield "Methods", "bayesmodels", engines
    yield "Errors and warnings", "bayesmodels", errors


def descendants(kind: type) -> list[type]:
    return [each for child in kind.__subclasses__() for each in (child, *descendants(child))]


def entry(module: str, name: str, value: Any) -> str:
    path = f"{module}::{name}" if module else f"{value.__module__}::{name}"
    if not inspect.isclass(value):
        return f".. autofunction:: {path}\n" if callable(value) else ""
    inherited = "   :inherited-members: Carded\n" * (value is bm.Fit)
    members = "" if name.startswith(("priors.", "extend.")) else f"   :members:\n{inherited}"
    routing = ", ".join(f"set_{call}_request" for call in ("fit", "predict", "score"))
    members += f"   :exclude-members: {routing}\n" * bool(members)  # scikit-learn's own
    # What users are given, and never make, is shown without its constructor.
    is_given = not module or value in (bm.Fit, bm.Comparison, bm.Prediction, bm.Evidence)
    bases = "   :show-inheritance:\n" * issubclass(value, Exception)
    return f".. autoclass:: {path}{'()' * is_given}\n   :no-index-entry:\n{members}{bases}"


class Reference(SphinxDirective):
    def run(self) -> list[Node]:
        text = "\n".join(
            f"{title}\n{'-' * len(title)}\n\n"
            + "\n".join(entry(module, name, value) for name, value in values.items())
            for title, module, values in sections()
        )
        # Docstrings are reStructuredText, whatever the page is.
        document = new_document(self.get_source_info()[0], self.state.document.settings)
        Parser().parse(text, document)
        return list(document.children)


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("reference", Reference)
    return {"parallel_read_safe": True}
