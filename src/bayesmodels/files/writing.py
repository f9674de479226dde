"""Writing a fit or a comparison to a file.

Those classes lie in a higher layer, so they are not named in the annotations here.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bayesmodels.errors import StorageError
from bayesmodels.files import container, document, inference
from bayesmodels.files.entries import stored
from bayesmodels.files.public import named
from bayesmodels.files.values import allowance_for, decode, encode

type _SavedResult = (
    document.SavedFit | document.SavedComparison | document.SavedChoice | document.SavedCollection
)


class Collection(NamedTuple):
    """A result that is made of fits. `entry` is its key in `entries.COLLECTIONS`."""

    entry: str
    members: Sequence[Any]
    data: Any


def save(result: Any, shown: Any, path: container.FilePath) -> Path:
    """Write a `Fit`, a `Comparison` or a `Collection`. ArviZ reads the groups of the fit `shown`."""
    try:
        listed = _ResultList()
        listed.add(result)
        arrays = encode(document.Document(listed.results))
        with allowance_for(arrays):  # better to fail now than on loading
            document.read(decode(arrays), document.Document)
        container.write(path, arrays, shown.idata, shown.posterior.chains)
    except StorageError:
        raise
    except Exception as error:
        raise StorageError(f"Cannot write {str(path)!r}: {str(error) or repr(error)}") from error
    return Path(path)


class _ResultList:
    """Collects saved fits and comparisons, each after the results that it refers to."""

    def __init__(self) -> None:
        self.results: list[_SavedResult] = []
        self._places: dict[tuple[int, ...], int] = {}

    def add(self, result: Any) -> int:
        """Add a fit or a comparison, and return its position."""
        if isinstance(result, Collection):
            places = list(map(self.add, result.members))
            return self._append(document.SavedCollection(result.entry, places, result.data))
        if hasattr(result, "fits"):
            return self._comparison(result)
        # The winner of a sweep is also one of its candidates.
        key = id(result.problem), id(result.posterior), id(result.cache)
        if key not in self._places:
            self._places[key] = self._fit(result)
        if result.candidates is None:
            return self._places[key]
        return self._append(document.SavedChoice(self._places[key], self.add(result.candidates)))

    def _fit(self, fit: Any) -> int:
        return self._append(
            document.SavedFit(
                stored(fit.problem),
                named(fit.engine),
                inference.store_sampling(fit.sampling),
                inference.store_posterior(fit.posterior),
                inference.store_scores(fit.cache),
            )
        )

    def _comparison(self, comparison: Any) -> int:
        return self._append(
            document.SavedComparison(
                fits={name: self.add(fit) for name, fit in comparison.fits.items()},
                by=comparison.by,
                prior=comparison.prior,
                failures=comparison.failures,
                doubts=comparison.doubts,
                note=comparison.note,
                swept=comparison.swept,
                sensitivity=inference.store_sensitivity(comparison.cache),
            )
        )

    def _append(self, part: _SavedResult) -> int:
        self.results.append(part)
        return len(self.results) - 1
