"""The netCDF file around a document: its arrays, its checksum, and its atomic replacement.

A file may be damaged or come from a stranger, so reading uses only plain numeric variables that are
stored within the file itself.
"""

import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from itertools import islice, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.errors import StorageError

if TYPE_CHECKING:
    import h5py

FORMAT_VERSION = 2
GROUP = "bayesmodels"
"""The netCDF group that holds the document. The other groups are for ArviZ, and are not read."""
MOST_LAYOUTS = 300
"""How many ways of matching format 1's vectors to their sizes are tried, which bounds the work."""
_NUMBERS = {np.dtype(code).name for code in np.typecodes["AllInteger"] + np.typecodes["Float"]}

type FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a temporary file, which takes the place of `path` once it is complete and on disk."""
    temporary = None
    try:
        final = Path(path).expanduser().resolve()
        if final.exists() and not final.is_file():
            raise OSError("It is not a file")
        # The name is cut short, so that the additions cannot take it past the system's limit.
        temporary = final.with_name(f".{final.name[:50]}.{secrets.token_hex(4)}.tmp")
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
        if temporary is not None:
            with suppress(OSError):
                temporary.unlink()


def write(path: FilePath, arrays: Sequence[Array], tree: Any, draws: Mapping[str, Array]) -> None:
    """Write ArviZ's `tree` and the document's arrays.

    Arrays that are `draws` are stored only once, in the tree's posterior group. The variable
    `layout` gives each array's location and size.
    """
    import xarray as xr

    posterior = tree["posterior"]
    in_posterior = {
        id(values): f"posterior/{name}"
        for name, values in draws.items()
        if re.fullmatch(r"\w+", name) and name in posterior.data_vars and name not in posterior.dims
    }
    # One vector for each type of number: hundreds of netCDF variables would take seconds.
    locations = [in_posterior.get(id(array), array.dtype.name) for array in arrays]
    kinds = list(dict.fromkeys(locations))
    vectors = {
        kind: np.concatenate(
            [
                array.ravel()
                for array, location in zip(arrays, locations, strict=True)
                if location == kind
            ]
        )
        for kind in kinds
        if "/" not in kind
    }
    layout = np.array(
        [
            (kinds.index(location), array.size)
            for array, location in zip(arrays, locations, strict=True)
        ]
    )
    tree[GROUP] = xr.Dataset(
        {kind: (f"{kind}_cell", values) for kind, values in vectors.items()}
        | {"layout": (("array", "kind_and_size"), layout)},
        attrs={"kinds": np.bytes_(" ".join(kinds).encode()), "crc32": checksum(arrays)},
    )
    tree.attrs = {
        "bayesmodels_format": FORMAT_VERSION,
        "bayesmodels_version": version("bayesmodels"),
    }
    with replacing(path) as temporary:
        tree.to_netcdf(temporary, engine="h5netcdf")


def read(path: FilePath) -> tuple[int, list[Array]]:
    """Return a file's format version and its flat arrays, once they have passed the checksum."""
    import h5py

    name = repr(str(path))
    try:
        if not (file := Path(path).expanduser()).is_file():
            raise StorageError(f"There is no file {name}.")
        with h5py.File(file, "r") as root:
            if "bayesmodels_format" not in root.attrs:
                raise StorageError(
                    f"{name} was not saved by bayesmodels. For PyMC's draws, use "
                    "bm.from_pymc(model, arviz.from_netcdf(path))."
                )
            if (format_version := _number(root, "bayesmodels_format")) > FORMAT_VERSION:
                raise StorageError(
                    f"{name} has format version {format_version}, newer than the {FORMAT_VERSION} that this "
                    "release reads. Upgrade bayesmodels."
                )
            expected = _number(_inside(root, GROUP), "crc32")
            for arrays in _arrays(root, file.stat().st_size):
                if checksum(arrays) == expected:
                    return format_version, arrays
    except StorageError:
        raise
    except PermissionError as error:
        raise StorageError(f"Cannot read {name}: {error.strerror}.") from None
    except Exception as error:
        raise StorageError(f"{name} is truncated, damaged or not a netCDF file: {error}") from None
    raise StorageError(f"{name} is damaged: its contents do not match their checksum.")


def checksum(arrays: Sequence[Array]) -> int:
    """Compute the CRC-32 of the arrays, little-endian and in order."""
    total = 0
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data, total)
    return total


def _arrays(root: "h5py.File", file_size: int) -> Iterator[list[Array]]:
    """Yield the arrays, once for each way in which the layout can be read.

    HDF5 can loop for ever on damaged text of variable length, which is how format 1 lists its
    vectors. So that list is never read, and the vectors are told apart by their sizes.
    """
    group = _inside(root, GROUP)
    is_listed = group.attrs.get_id("kinds").dtype.kind == "S"
    kinds = group.attrs["kinds"].decode().split() if is_listed else sorted(_NUMBERS & set(group))
    if len(set(kinds)) < len(kinds):
        raise ValueError("it lists a variable twice")
    names = [kind if "/" in kind else f"{GROUP}/{kind}" for kind in ("layout", *kinds)]
    variables = [_inside(root, name) for name in names]
    if any(
        variable.dtype.kind not in "iuf" or variable.is_virtual or variable.external
        for variable in variables
    ):
        raise ValueError("a variable is not plain numbers")
    if sum(variable.size * variable.dtype.itemsize for variable in variables) > file_size:
        raise ValueError("its variables are larger than the file")
    layout, *vectors = map(_contents, variables)
    if layout.min() < 0:
        raise ValueError("an array has a negative length")
    sizes = [layout[layout[:, 0] == code, 1] for code in range(len(vectors))]
    choices = [
        [
            variable
            for variable in ([listed_vector] if is_listed else vectors)
            if variable.size == lengths.sum()
        ]
        for listed_vector, lengths in zip(vectors, sizes, strict=True)
    ]
    for chosen in islice(product(*choices), MOST_LAYOUTS):
        pieces = [
            iter(np.split(vector.ravel(), np.cumsum(lengths)[:-1]))
            for vector, lengths in zip(chosen, sizes, strict=True)
        ]
        yield [next(pieces[code]) for code in layout[:, 0]]


def _contents(variable: "h5py.Dataset") -> Array:
    """Read a variable that is stored in one piece, as `write` stores all but the empty ones.

    To read a chunk, HDF5 would look for the plugin that the file names, and inflate the chunk whole.
    """
    if not variable.size:
        return np.empty(variable.shape, variable.dtype)
    if variable.chunks is not None:
        raise ValueError("a variable is chunked or compressed, which `save` never does")
    return variable[...]


def _number(group: "h5py.Group", attribute: str) -> int:
    """Read an attribute that is a whole number. One of any other type is refused unread."""
    if group.attrs.get_id(attribute).dtype.kind not in "iu":
        raise ValueError(f"its {attribute} is not a number")
    return int(np.asarray(group.attrs[attribute]).item())


def _inside(group: "h5py.Group", path: str) -> "h5py.Group | h5py.Dataset":
    """Return a member of this file, refusing links, which HDF5 would follow into any other file."""
    import h5py

    for name in path.split("/"):
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            raise ValueError(f"it has no {path}")
        group = group[name]
    return group
