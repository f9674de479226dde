"""Fits and comparisons as netCDF files. docs/storage.md describes the format."""

import importlib
import json
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import CLASSES
from bayesmodels.errors import StorageError
from bayesmodels.results.codec import Decoder, Encoder
from bayesmodels.results.comparison import Comparison
from bayesmodels.results.fit import Fit

FORMAT_VERSION = 1
GROUP = "bayesmodels"

type FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A temporary file that takes the place of `path` once it is whole and on disk."""
    final = Path(path).expanduser().resolve()
    temporary = final.with_name(f".{final.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        temporary.touch()
        if final.exists():
            shutil.copymode(final, temporary)  # a private file stays private
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(final)
    except OSError as error:
        raise StorageError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from None
    finally:
        temporary.unlink(missing_ok=True)


def save(result: Fit | Comparison, shown: Fit, path: FilePath) -> Path:
    """Write `result`. The groups that ArviZ reads are those of `shown`."""
    import xarray as xr

    encode = Encoder()
    root = encode(result)
    text = json.dumps({"root": root, "objects": encode.objects}).encode()
    arrays = [np.frombuffer(text, np.uint8), *(array.ravel() for array in encode.arrays)]
    tree = shown.idata
    tree.attrs = {
        "bayesmodels_format": FORMAT_VERSION,
        "bayesmodels_version": version("bayesmodels"),
    }
    # One vector for each type of number: hundreds of netCDF variables would take seconds.
    kinds = dict.fromkeys(array.dtype.name for array in arrays)
    vectors = {kind: np.concatenate([a for a in arrays if a.dtype.name == kind]) for kind in kinds}
    layout = np.array([(list(kinds).index(array.dtype.name), array.size) for array in arrays])
    tree[GROUP] = xr.Dataset(
        {kind: (f"{kind}_cell", values) for kind, values in vectors.items()}
        | {"layout": (("array", "kind_and_size"), layout)},
        attrs={"kinds": " ".join(kinds), "crc32": _checksum(arrays)},
    )
    with replacing(path) as temporary:
        tree.to_netcdf(temporary, engine="h5netcdf")
    return Path(path)


def load(path: FilePath, model: Any = None) -> Any:
    """Read a saved `Fit` or `Comparison`. No code from the file is run.

    A fit of your own PyMC model keeps its draws and the scores computed before it was saved. For
    anything more, pass the `model` again; for a comparison, a mapping from name to model.
    """
    arrays = _read_arrays(path)
    try:
        content = json.loads(arrays[0].tobytes())
        result = Decoder(content["objects"], arrays[1:], _find_class)(content["root"])
    except StorageError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise StorageError(f"{str(path)!r} is damaged: {error}") from None
    if not isinstance(result, Fit | Comparison):
        raise StorageError(f"{str(path)!r} holds neither a fit nor a comparison.")
    if model is None:
        return result
    if isinstance(result, Fit):
        return _with_model(result, model)
    if not isinstance(model, Mapping) or not set(model) <= set(result.fits):
        raise StorageError(f"For a comparison, model= maps some of {list(result.fits)} to models.")
    return replace(
        result,
        fits={**result.fits, **{n: _with_model(result.fits[n], m) for n, m in model.items()}},
    )


def _with_model(fit: Fit, model: Any) -> Fit:
    if not hasattr(fit.problem, "with_model"):
        raise StorageError(f"{fit.name} is a catalogue model, and rebuilds itself: omit model=.")
    return replace(fit, problem=fit.problem.with_model(model))


def _read_arrays(path: FilePath) -> list[Array]:
    import h5netcdf

    name, file = repr(str(path)), Path(path).expanduser()
    if not file.is_file():
        raise StorageError(f"There is no file {name}.")
    try:
        with h5netcdf.File(file, "r") as root:
            found = root.attrs.get("bayesmodels_format")
            if found is None:
                raise StorageError(
                    f"{name} was not saved by bayesmodels. For PyMC's draws, use "
                    "bm.from_pymc(model, arviz.from_netcdf(path))."
                )
            if found > FORMAT_VERSION:
                raise StorageError(
                    f"{name} has format version {found}, newer than the {FORMAT_VERSION} that this "
                    "release reads. Upgrade bayesmodels."
                )
            group = root[GROUP]
            layout, expected = group["layout"][:], group.attrs["crc32"]
            pieces = [
                iter(np.split(group[kind][:], np.cumsum(layout[layout[:, 0] == code, 1])[:-1]))
                for code, kind in enumerate(group.attrs["kinds"].split())
            ]
            arrays = [next(pieces[code]) for code in layout[:, 0]]
    except StorageError:
        raise
    except (OSError, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise StorageError(f"{name} is truncated, damaged or not a netCDF file: {error}") from None
    if _checksum(arrays) != expected:
        raise StorageError(f"{name} is damaged: its contents do not match their checksum.")
    return arrays


def _checksum(arrays: list[Array]) -> int:
    total = 0
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data, total)
    return total


def _find_class(tag: str) -> type:
    if tag not in CLASSES:  # families are imported on first use, and register their records then
        catalogue = importlib.import_module("bayesmodels.catalogue")
        for family in catalogue.__all__:
            getattr(catalogue, family)
    if tag not in CLASSES:
        raise StorageError(
            f"The file holds a {tag!r}, which is not defined here. If it is your own model, import "
            "the module that defines it before loading."
        )
    return CLASSES[tag]
