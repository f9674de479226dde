"""Caches that are missing, damaged or stale; warning filters in threads; Ctrl-C in a kernel."""

import os
import signal
import subprocess
import sys
import textwrap
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bayesmodels as bm
from bayesmodels.numerics.kernels import compiled_kernel

HEAD = "from bayesmodels.numerics.kernels import compiled_kernel\n"
INNER = HEAD + "@compiled_kernel()\ndef inner(x):\n    return x + {}\n"
OUTER = HEAD + (
    "from constants import SCALE\nfrom inner import inner\n"
    "@compiled_kernel()\ndef outer(x):\n    return SCALE * inner(x)\n"
)
CALL = "from outer import outer; print(outer(1), len(outer.stats.cache_hits))"
FIT = """
    import bayesmodels as bm
    fit = bm.gamma_poisson.fit([3, 1, 4], bm.priors.Gamma(2, 1), method="laplace")
    print(fit.posterior.gaussian.sd[0])
"""


def run(script, folder, **variables):
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("NUMBA_", "PYTENSOR", "XDG_"))
    }
    done = subprocess.run(
        [sys.executable, "-B", "-c", textwrap.dedent(script)],
        cwd=folder,
        env=environment | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def truncate(folder, pattern):
    paths = list(folder.rglob(pattern))
    assert paths
    for path in paths:
        os.truncate(path, path.stat().st_size // 2)


@pytest.fixture
def kernels(tmp_path):
    for name, text in {"inner": INNER.format(1), "outer": OUTER, "constants": "SCALE = 10"}.items():
        (tmp_path / f"{name}.py").write_text(text)
    return tmp_path


@pytest.mark.slow
def test_a_kernel_follows_a_change_in_any_file_that_it_reaches(kernels):
    assert [run(CALL, kernels) for _ in range(2)] == ["20 0", "20 1"]
    (kernels / "inner.py").write_text(INNER.format(2))
    assert run(CALL, kernels) == "30 0"
    (kernels / "constants.py").write_text("SCALE = 20")
    assert run(CALL, kernels) == "60 0"


@pytest.mark.slow
def test_a_truncated_kernel_cache_heals(kernels):
    run(CALL, kernels)
    for pattern in ("*.nbc", "*.nbi"):
        truncate(kernels, pattern)
        assert run(CALL, kernels) == "20 0"
    assert run(CALL, kernels) == "20 1"


@pytest.mark.slow
def test_no_folder_need_be_writable(kernels):
    """A file in a folder's place stops even root."""
    for name in ("__pycache__", "home"):
        (kernels / name).touch()
    assert run(CALL, kernels, HOME=kernels / "home") == "20 0"
    assert float(run(FIT, kernels, HOME=kernels / "home")) == pytest.approx(10**-0.5, abs=1e-4)


@pytest.mark.slow
def test_a_truncated_compile_cache_heals(tmp_path):
    script = """
        import numpy as np, pytensor.tensor as pt
        from bayesmodels.symbolic.compiling import compile_graph
        x, one = pt.dscalar(), np.array(1.0)
        print(compile_graph([x], [x + 2], [one])(one)[0])
    """
    flags = f"base_compiledir={tmp_path}"
    run(script, tmp_path, PYTENSOR_FLAGS=flags)
    truncate(tmp_path, "*.nb[ci]")
    assert run(script, tmp_path, PYTENSOR_FLAGS=flags) == "3.0"


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_ctrl_c_inside_a_kernel_is_a_keyboard_interrupt():
    @compiled_kernel(cache=False)
    def long(steps):
        total = 0.0
        for step in range(steps):
            total = np.sin(total + step)
        return np.full(1, total), np.zeros(1)

    long(1)
    usual = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with pytest.raises(KeyboardInterrupt):
            long(20_000_000)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, usual)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("seconds", [0.05, 0.2, 0.5])
@pytest.mark.filterwarnings("ignore::bayesmodels.errors.ConvergenceWarning")
@pytest.mark.slow
def test_ctrl_c_stops_a_long_kalman_fit(seconds):
    y = np.random.default_rng(0).normal(size=30_000).cumsum()
    y[::7] = np.nan
    bm.kalman.fit(y[:50], trend=True, seasonal=12, method=bm.NUTS(tune=20), draws=10, chains=1)
    usual = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        with pytest.raises(KeyboardInterrupt):
            bm.kalman.fit(y, trend=True, seasonal=12, progressbar=False)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, usual)


def test_draws_and_columns_past_the_limits_are_refused():
    with pytest.raises(bm.DataError, match="1,000 chains of 10,000,000 draws would take"):
        bm.linear.fit(np.eye(9)[:, :8], np.arange(9), draws=10_000_000, chains=1000)
    with pytest.raises(bm.DataError, match="design columns would be 5,001"):
        bm.linear.fit(np.zeros((3, 5000)), np.arange(3))


def test_fits_in_threads_leave_the_filters_alone():
    rng = np.random.default_rng(0)
    frame = {"x": rng.normal(size=30), "g": list("abc") * 10, "y": rng.normal(size=30)}

    def fit(seed):
        method = "laplace" if seed % 8 == 0 else "auto"
        bm.gamma_poisson.fit([30, 40], method=method)
        return bm.linear.fit("y ~ x + g", frame).predict(frame)

    fit(0)  # libraries add their own filters when imported
    before, interval = list(warnings.filters), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fit, range(40)))
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters == before
