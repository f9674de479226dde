"""Whatever is done to a file, it gives a fit or a `StorageError`, and runs nothing."""

import cProfile
import datetime
import json
import pickle
import pstats
import shutil
import subprocess
import sys
import tracemalloc
import warnings
import zlib
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest
from results.saved_examples import NEW

import bayesmodels as bm
from bayesmodels.data.formulas import factors
from bayesmodels.files import container, values, zones

HERE = Path(__file__).parent
NAMES = [
    *("linear-scored", "linear-ridge", "formula-codings", "index-levels", "glm-offset_column"),
    *("curve-spline", "beta_bernoulli-unpooled", "dirichlet_categorical-listed", "normal-default"),
    *("gamma_poisson-exposure", "gmm-sweep", "pca-missing", "kalman-components", "calendar-hours"),
    *("comparison-evidence", "extend", "pymc-scored"),
]
FOLDERS = {1: HERE / "version_1" / "more", 2: HERE / "version_2"}
ODD = [
    *(None, True, 0, -1, 1, 3, 10**9, 10**30, 0.5, -0.0, 1e308, float("nan"), "", "x", "../x"),
    *("<U900000000", "V999999999", "<f4", "|O", [], [10**9], [10**9, 0], {}, {"tuple": []}),
    *({"range": [0, 10**10, 1]}, {"object": 0}, {"record": "linear", "fields": {}}),
]
WIDE_TEXT = {"array": ["x" * 20_000, *[""] * 5_000], "dtype": "<U1", "shape": [5_001]}
COSTLY_TERMS = [
    *("bs(x, degree=800)", "cr(x, df=4000)", "poly(x, 4000)", "bs(x, df=4000)"),
    f"cc(x, knots={list(range(3000))})",
    f"({' + '.join(f'I(x + {i})' for i in range(13))})**6",
    "*".join(f"C(x > {i})" for i in range(7)),
]


def rewrite(path, version, arrays):
    """A file of these arrays, with a good checksum."""
    kinds = list(dict.fromkeys(array.dtype.name for array in arrays))
    with h5py.File(path, "w") as root:
        root.attrs["bayesmodels_format"] = version
        group = root.create_group("bayesmodels")
        for kind in kinds:
            group[kind] = np.concatenate([each for each in arrays if each.dtype.name == kind])
        group["layout"] = [(kinds.index(each.dtype.name), each.size) for each in arrays]
        listed = " ".join(kinds) if version == 1 else np.bytes_(" ".join(kinds))
        group.attrs.update(kinds=listed, crc32=container.checksum(arrays))
    return path


def edited(source, path, change):
    """A copy of a file, after `change(tree, arrays)`."""
    version, (text, *arrays) = container.read(source)
    change(tree := json.loads(text.tobytes()), arrays)
    return rewrite(path, version, [np.frombuffer(json.dumps(tree).encode(), np.uint8), *arrays])


def places(node):
    """Each (container, key) in a JSON tree. Of a long list, only the first few."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        if isinstance(node[key], dict | list):
            yield from places(node[key])
        if isinstance(key, str) or key < 3:
            yield node, key


def mutate(rng, tree, arrays):
    every = list(places(tree))
    (node, key), (other, other_key) = (every[i] for i in rng.integers(len(every), size=2))
    kind = rng.integers(7)
    if kind == 0 and arrays:
        array = arrays[which := rng.integers(len(arrays))].copy()
        odd = [np.nan, np.inf, -1, 0, 1e140, 1e-300] if array.dtype.kind == "f" else [0, 99]
        array[rng.integers(array.size) if rng.random() < 0.7 else slice(None)] = rng.choice(odd)
        arrays[which] = array[: None if rng.random() < 0.8 else -1]
    elif kind == 1:
        del node[key]
    elif kind == 2:
        node[key] = json.loads(json.dumps(other[other_key]))
    elif kind in (3, 4) and type(node[key]) in (int, float):
        node[key] = [node[key] + 1, node[key] - 1, -node[key], node[key] * 10**12][rng.integers(4)]
    elif kind == 3 and isinstance(node[key], list):
        node[key] = node[key] * 2
    else:
        node[key] = ODD[rng.integers(len(ODD))]


def inflate(rng, tree):
    """Put something that is short to write, and long to work out, in a random place."""
    every = list(places(tree))
    node, key = every[rng.integers(len(every))]
    kind = rng.integers(4)
    if kind == 0:
        node[key] = doubled(tree, 24)
    elif kind == 1:
        node[key] = WIDE_TEXT
    elif formulas := [(n, k) for n, k in every if k in ("text", "formula", "left", "basis")]:
        node, key = formulas[rng.integers(len(formulas))]
        node[key] = "y ~ " * (key != "left") + rng.choice(COSTLY_TERMS)
    else:
        numbers = [(n, k) for n, k in every if type(n[k]) is int]
        node, key = numbers[rng.integers(len(numbers))]
        node[key] = int(rng.choice([399, 4999, 10**6]))


def doubled(tree, depth):
    """A reference to a list that holds another twice, and so on."""
    tree["objects"].append([0])
    for _ in range(depth):
        tree["objects"].append([{"object": len(tree["objects"]) - 1}] * 2)
    return {"object": len(tree["objects"]) - 1}


def cost_of_loading(path):
    """The functions called, which unlike the time do not vary, and the most bytes held."""
    tracemalloc.start()
    with cProfile.Profile() as profile, warnings.catch_warnings(), suppress(bm.StorageError):
        warnings.simplefilter("ignore")
        bm.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return pstats.Stats(profile).total_calls, peak


def assert_in_proportion(path):
    (calls, peak), size = cost_of_loading(path), path.stat().st_size
    assert calls < 500_000 + 10 * size
    assert peak < 20e6 + 200 * size


def opens(path):
    """Whether the file gives a result, which must then show itself."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            result = bm.load(path)
        except bm.StorageError:
            return False
        for fit in [result] if isinstance(result, bm.Fit) else result.fits.values():
            assert fit.method in repr(fit)
            assert fit.summary().ndim == 2
            repr(fit.prior), repr(fit.diagnostics)
    return True


@pytest.mark.slow
@pytest.mark.parametrize("version", FOLDERS)
@pytest.mark.parametrize("name", NAMES)
def test_changed_contents_give_a_fit_or_a_storage_error(name, version, tmp_path):
    source, path = FOLDERS[version] / f"{name}.nc", tmp_path / "changed.nc"
    assert opens(edited(source, path, lambda *_: None))
    rng = np.random.default_rng([version, zlib.crc32(name.encode())])
    found = [opens(edited(source, path, lambda *parts: mutate(rng, *parts))) for _ in range(20)]
    assert not all(found)
    for _ in range(2):
        assert_in_proportion(edited(source, path, lambda tree, _: inflate(rng, tree)))


@pytest.mark.slow
@pytest.mark.parametrize("version", FOLDERS)
def test_changed_bytes_give_the_same_fit_or_a_storage_error(version, tmp_path):
    source, path = FOLDERS[version] / "linear-scored.nc", tmp_path / "changed.nc"
    rng, expected, refused = np.random.default_rng(version), bm.load(source).summary(), 0
    for _ in range(80):
        content = bytearray(source.read_bytes())
        start, length = rng.integers(len(content)), rng.choice([1, 1, 8, 200])
        content[start : start + length] = [rng.bytes(length), bytes(length), b""][rng.integers(3)]
        path.write_bytes(content)
        try:
            assert bm.load(path).summary().equals(expected)
        except bm.StorageError:
            refused += 1
    assert refused


@pytest.mark.parametrize("version", FOLDERS)
def test_damage_to_the_heap_of_text_is_never_read(version, tmp_path):
    """HDF5 never returns from this one, so it is tried in a process of its own."""
    content = bytearray((FOLDERS[version] / "linear-ridge.nc").read_bytes())
    start = content.index(b"GCOL") + 16
    content[start : start + 200] = bytes(200)
    (tmp_path / "fit.nc").write_bytes(content)
    script = "from bayesmodels.files import container; print(container.read('fit.nc')[0])"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, timeout=300, check=True
    )
    assert int(done.stdout) == version


def nodes(tree, key):
    return [node for node, found in places(tree) if found == key]


@pytest.mark.parametrize("version", FOLDERS)
@pytest.mark.parametrize(
    "change",
    [
        lambda tree, _: nodes(tree, "range")[0].update(range=[0, 10**9, 1]),
        lambda tree, _: nodes(tree, "array")[0].update(array=[], shape=[10**9, 0]),
        lambda tree, _: nodes(tree, "array")[0].update(dtype="<U200000000"),
    ],
    ids=["range", "empty array", "wide text"],
)
def test_a_small_file_cannot_ask_for_much_memory(change, version, tmp_path):
    source = FOLDERS[version] / "linear-ridge.nc"
    assert opens(source)
    tracemalloc.start()
    opens(edited(source, tmp_path / "large.nc", change))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize(
    "change",
    [
        lambda tree: nodes(tree, "entry")[0].update(prior=doubled(tree, 24)),
        lambda tree: nodes(tree, "entry")[0].update(prior=WIDE_TEXT),
        lambda tree: nodes(tree, "entry")[0].update(prior=[{"range": [0, 10**6, 1]}] * 500),
        *(lambda tree, t=t: nodes(tree, "text")[0].update(text=f"y ~ {t}") for t in COSTLY_TERMS),
    ],
)
def test_the_cost_of_loading_is_in_proportion_to_the_file(change, tmp_path):
    source = FOLDERS[2] / "linear-ridge.nc"
    assert opens(source)
    path = edited(source, tmp_path / "fit.nc", lambda tree, _: change(tree))
    assert not opens(path)
    assert_in_proportion(path)


@pytest.mark.parametrize("version", FOLDERS)
@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("as", "datetime64[ns, dateutil/{}]"),
        ("as", "interval[datetime64[ns, dateutil/{}], right]"),
        ("as", "timestamp[us, tz={}][pyarrow]"),
        ("zone", "dateutil/{}"),
        ("zone", "tzfile('{}')"),
        ("zone", "Mars/Olympus"),
    ],
)
def test_a_file_names_no_path_and_no_unknown_zone(key, text, version, tmp_path, monkeypatch):
    def change(tree, _):
        node = nodes(tree, "infer" if key == "as" else key)[0]
        node.update({key: text.format(bait)} | ({"infer": True} if key == "as" else {}))

    (bait := tmp_path / "bait").write_text("not a zone")
    path = edited(FOLDERS[version] / "index-dateutil.nc", tmp_path / "fit.nc", change)
    opened, usual = [], open
    monkeypatch.setattr("builtins.open", lambda f, *a, **k: opened.append(f) or usual(f, *a, **k))
    if text.startswith("datetime64"):  # no such type is ever written, so it is not looked at
        opens(path)
    else:
        with pytest.raises(bm.StorageError, match="not known here"):
            bm.load(path)
    assert str(bait) not in map(str, opened)


def test_an_array_of_negative_length_is_refused(tmp_path):
    with h5py.File(path := shutil.copy(FOLDERS[2] / "linear-ridge.nc", tmp_path), "a") as root:
        root["bayesmodels/layout"][0, 1] = -1
    with pytest.raises(bm.StorageError, match="negative length"):
        bm.load(path)


def test_variables_must_be_in_the_file(tmp_path):
    source = FOLDERS[2] / "linear-ridge.nc"
    other = shutil.copy(source, tmp_path / "other.nc")
    for reason, make in {
        "larger than the file": lambda group: group.create_dataset(
            "uint8", 10**11, "u1", chunks=True
        ),
        "chunked or compressed": lambda group: group.create_dataset(
            "uint8", data=np.zeros(9, "u1"), maxshape=[None], chunks=(2**20,), compression="gzip"
        ),
        "has no": lambda group: group.update(uint8=h5py.ExternalLink(other, "bayesmodels/uint8")),
        "not plain": lambda group: group.create_dataset("uint8", 9, "u1", external=str(other)),
    }.items():
        with h5py.File(path := shutil.copy(source, tmp_path / "changed.nc"), "a") as root:
            del root["bayesmodels/uint8"]
            make(root["bayesmodels"])
        with pytest.raises(bm.StorageError, match=reason):
            bm.load(path)


@pytest.mark.parametrize("version", FOLDERS)
@pytest.mark.parametrize("text", ["center({}) ~ x", "y ~ I({})", "scale(y, {}) ~ .", "y ~ {{{}}}"])
def test_a_formula_in_a_file_runs_no_code(text, version, tmp_path):
    marker, field = tmp_path / "ran", {1: "formula", 2: "text"}[version]
    formula = text.format(f"open({str(marker)!r}, 'w').close()")

    def change(tree, _):
        (design,) = nodes(tree, field)
        design[field] = formula

    path = edited(FOLDERS[version] / "linear-ridge.nc", tmp_path / "fit.nc", change)
    with pytest.raises(bm.StorageError, match=r"Formulas cannot|formulas can call"):
        bm.load(path).predict(NEW)
    assert not marker.exists()


def test_an_old_formula_that_does_not_give_its_matrix_still_opens(tmp_path):
    source = FOLDERS[1] / "linear-ridge.nc"

    def change(tree, _):
        nodes(tree, "formula")[0]["formula"] = "y ~ log(x) + z"

    fit, whole = bm.load(edited(source, tmp_path / "fit.nc", change)), bm.load(source)
    assert "can no longer be evaluated" in fit.notes[0]
    assert fit.evidence() == whole.evidence()
    np.testing.assert_allclose(fit.predict(NEW[["x", "z"]]).mean, whole.predict(NEW).mean)


class Marks:
    """Unpickling this makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.mkdir, (self.path,)


@pytest.mark.parametrize("version", FOLDERS)
def test_a_file_cannot_supply_a_pickled_model(version, tmp_path):
    payload = list(pickle.dumps(Marks(marker := tmp_path / "ran")))
    source = {"array": payload, "dtype": "|u1", "shape": [len(payload)]}
    for field in {1: ["digest"], 2: ["initial_log_density", "row_axes", "entry"]}[version]:
        path = edited(
            FOLDERS[version] / "pymc-scored.nc",
            tmp_path / "fit.nc",
            lambda tree, _, field=field: nodes(tree, field)[0].update(source=source),
        )
        with pytest.raises(bm.StorageError):
            bm.load(path).model  # noqa: B018
    assert not marker.exists()


@pytest.mark.parametrize("name", ["CustomProblem", "pymc", "Fit", "os.system", "Target"])
@pytest.mark.parametrize("kind", ["built_in", "record"])
def test_a_file_can_name_only_public_values(kind, name, tmp_path):
    def change(tree, _):
        nodes(tree, "entry")[0]["prior"] = {kind: name, "fields": {}}

    with pytest.raises(bm.StorageError, match="not defined here"):
        bm.load(edited(FOLDERS[2] / "pymc-scored.nc", tmp_path / "fit.nc", change))


def test_crossed_factors_cost_a_file_of_format_1_no_more_than_their_terms(tmp_path, monkeypatch):
    def crossing(count):
        def change(tree, _):
            node, key = next((n, k) for n, k in places(tree) if k in ("text", "formula"))
            node[key] = "y ~ " + "*".join(f"C(x > {i})" for i in range(count))

        return edited(FOLDERS[1] / "index-levels.nc", tmp_path / f"{count}.nc", change)

    assert opens(crossing(7))  # which also makes the imports that the counts must leave out
    one, five, seven = (cost_of_loading(crossing(count))[0] for count in (1, 5, 7))
    # k crossed factors make 2^k terms of k / 2 factors each. From five to seven, work in proportion
    # to those grows 5.6 times, and work on every pair of terms 16 times. The bound is midway.
    assert (seven - one) / (five - one) < np.sqrt(5.6 * 16)

    # A factor is coded once for each design that is tried, and not once for each of its 64 terms.
    coded, with_levels = [], factors.with_levels
    monkeypatch.setattr(factors, "with_levels", lambda *args: coded.append(1) or with_levels(*args))
    assert opens(crossing(1))
    codings_of_one = len(coded)
    assert opens(crossing(7))
    assert 0 < len(coded) - codings_of_one <= 7 * codings_of_one


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({"array": [1], "dtype": "<c16", "shape": [1]}, "cannot be of type"),
        ({"stored": 0, "dtype": "<i8", "shape": [1]}, "cannot be of type"),
        ({"frame": [], "rows": 1, "columns": 1}, "an index is missing"),
        ({"numbers": 1, "labels": []}, "an array is missing"),
    ],
)
def test_a_value_of_the_wrong_kind_is_refused(node, message):
    text = json.dumps({"root": node, "objects": []}).encode()
    with pytest.raises((TypeError, ValueError), match=message):
        values.decode([np.frombuffer(text, np.uint8), np.ones(1)])


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"crc32": 0}, "do not match their checksum"),
        ({"crc32": 0.5}, "crc32 is not a number"),
        ({"kinds": np.bytes_("uint8 uint8")}, "lists a variable twice"),
    ],
)
def test_damaged_attributes_are_refused(attributes, message, tmp_path):
    path = edited(FOLDERS[2] / "linear-arrays.nc", tmp_path / "fit.nc", lambda *_: None)
    with h5py.File(path, "r+") as root:
        root["bayesmodels"].attrs.update(attributes)
    with pytest.raises(bm.StorageError, match=message):
        bm.load(path)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"entry": "future"}, "There is no model 'future'"),
        ({"prior": {"built_in": "Flat", "fields": {"width": 1}}}, "Flat has no 'width'"),
    ],
)
def test_a_model_from_a_later_release_is_refused(fields, message, tmp_path):
    def change(tree, _):
        nodes(tree, "entry")[0].update(fields)

    with pytest.raises(bm.StorageError, match=message):
        bm.load(edited(FOLDERS[2] / "linear-arrays.nc", tmp_path / "fit.nc", change))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("linear-arrays", "omit model="),
        ("comparison-evidence", "maps some of"),
        ("absent", "no file"),
    ],
)
def test_a_mistaken_call_of_load_is_explained(name, message):
    with pytest.raises(bm.StorageError, match=message):
        bm.load(FOLDERS[2] / f"{name}.nc", model=object())


def test_what_cannot_be_written_or_read_is_explained(tmp_path):
    with pytest.raises(bm.StorageError, match="not a file"), container.replacing(tmp_path):
        pass
    with pytest.raises(bm.StorageError, match="A set cannot be saved"):
        values.encode({1})
    with pytest.raises(bm.StorageError, match="has no name to be saved by"):
        zones.zone_name(datetime.tzinfo())
    with pytest.raises(bm.StorageError, match="newer than"):
        bm.load(rewrite(tmp_path / "fit.nc", container.FORMAT_VERSION + 1, [np.ones(1)]))
