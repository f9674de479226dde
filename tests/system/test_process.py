"""What the package does to, and needs from, the process that it runs in."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bayesmodels as bm
from bayesmodels.core import progress
from bayesmodels.symbolic import compiling

pytestmark = pytest.mark.xdist_group("linear")

X = np.linspace(0, 1, 40)
Y = X + np.random.default_rng(0).normal(size=40)


def python(script, **options):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.Popen(
        command, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
    )


def output(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert err == "", "an ordinary session prints no warnings or log noise"
    return out.strip()


def test_a_closed_form_imports_no_compiler():
    script = """
        import sys, bayesmodels as bm
        assert "numpy" not in sys.modules
        for fit in bm.beta_bernoulli.fit([0, 1, 1]), bm.linear.fit([1, 2, 3, 5], [2, 1, 4, 7]):
            fit.summary(), fit.evidence(), fit.loo(), fit.bic(), fit.predict().interval(), repr(fit)
        print([name for name in ("pymc", "pytensor", "numba", "arviz", "matplotlib") if name in sys.modules])
    """
    assert output(python(script)) == "[]"


@pytest.mark.slow
def test_a_session_is_silent_and_leaves_no_global_trace(tmp_path):
    script = """
        import logging, random, warnings, matplotlib, numpy as np, pymc, nutpie, arviz, bayesmodels as bm
        import formulaic, pytensor.link.numba.dispatch  # libraries add their own filters when imported
        def state():
            loggers = [logging.getLogger(name) for name in (None, "pymc", "pytensor")]
            return repr([
                warnings.filters, [(each.level, each.handlers) for each in loggers], np.geterr(),
                dict(dict.items(matplotlib.rcParams)), random.getstate(),
                np.random.get_state(), pytensor.config.mode,
            ])
        x = np.linspace(0, 1, 40)
        y = x + np.random.default_rng(0).normal(size=40)
        before = state()
        fits = [bm.linear.fit(x, y, method="nuts", random_seed=0), bm.gmm.fit(y, 1, random_seed=0)]
        bm.compare(fits).to_html("report.html"), fits[0].to_arviz(), fits[0].save("fit.nc")
        print(state() == before)
    """
    assert output(python(script, cwd=tmp_path)) == "True"


@pytest.mark.slow
def test_new_data_of_another_size_compile_nothing():
    bm.linear.fit(X, Y, method="nuts", random_seed=0)
    known = list(compiling._COMPILED)
    bm.linear.fit(np.c_[X, X**2][:31], 1e3 * Y[:31], method="nuts", random_seed=0)
    assert list(compiling._COMPILED) == known
    assert all(len(entry.function.signatures) == 1 for entry in known)


@pytest.mark.slow
def test_two_threads_fit_at_once():
    def fit(seed):
        return bm.linear.fit(X, Y + seed, method="nuts", random_seed=seed).draws[
            "coef"
        ], bm.gmm.fit(Y, 1, random_seed=seed).draws["means"]

    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_equal(list(pool.map(fit, [1, 2])), [fit(1), fit(2)])


@pytest.mark.slow
def test_two_processes_share_a_cold_cache(tmp_path):
    script = """
        import bayesmodels as bm
        print(bm.gamma_poisson.fit([3, 1, 4], method="nuts", random_seed=0).evidence("bridge").log)
    """
    cold = os.environ | {
        "PYTENSOR_FLAGS": f"base_compiledir={tmp_path}",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    first, second = (output(process) for process in [python(script, env=cold) for _ in range(2)])
    assert any(tmp_path.rglob("*.nbi"))
    assert first == second == output(python(script, env=cold))


@pytest.mark.slow
@pytest.mark.parametrize("call", ["linear.fit(x, x**2, method='nuts'", "gmm.fit(x, 1"])
def test_ctrl_c_stops_a_long_fit(call):
    script = f"""
        import numpy as np, bayesmodels as bm
        x = np.random.default_rng(0).normal(size=100_000)
        bm.{call}, draws=500, chains=1)
        print("warm", flush=True)
        bm.{call}, draws=5_000_000)
    """
    process = python(script, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    try:
        assert process.stdout.readline() == "warm\n"
        time.sleep(2)
        process.send_signal(signal.SIGINT)
        assert (
            "KeyboardInterrupt" in process.communicate(timeout=120)[1]
        )  # unstopped, it takes an hour
    finally:
        process.kill()


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.slow
def test_long_work_shows_one_progress_bar(enabled, monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    bm.gmm.fit(Y, [1, 2], random_seed=0, progressbar=enabled)
    shown = capsys.readouterr().err
    assert ("Weighing candidates" in shown) == enabled
    assert "Gibbs" not in shown


@pytest.mark.slow
def test_nuts_gives_nutpie_the_real_arviz():
    script = """
        import sys, numpy as np, bayesmodels as bm
        bm.gamma_poisson.fit([3, 1, 4], method="nuts", random_seed=0)
        import arviz
        print(sys.modules["nutpie.sample"].arviz is arviz)
    """
    assert output(python(script)) == "True"
