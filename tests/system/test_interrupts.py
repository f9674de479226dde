"""Ctrl-C, at any moment of any long call, is a `KeyboardInterrupt` and leaves nothing running."""

import signal
import subprocess
import sys
import textwrap
import threading

import pytest

import bayesmodels as bm
from bayesmodels.core import threads
from bayesmodels.numerics.kernels import compiled_kernel

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")

# A crash would end the tests too, so these run in a process of their own. A thread sends the
# signal, as a terminal does: it arrives while a kernel runs, and waits for the next Python code.
PRELUDE = """
    import itertools, os, signal, sys, threading, time, warnings
    import numpy as np
    import bayesmodels as bm

    warnings.simplefilter("ignore")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGALRM, signal.default_int_handler)  # as a time limit would
    rng = np.random.default_rng(0)

    def press_again(dropped):
        # Python itself drops whatever is raised while a finaliser or a weak reference's callback runs.
        if dropped.exc_type is KeyboardInterrupt:
            threading.Timer(0.005, os.kill, (os.getpid(), signal.SIGINT)).start()

    sys.unraisablehook = press_again

    def interrupt(call, moments):
        call()
        start = time.perf_counter()
        call()
        delays = np.linspace(0.05, 0.9, moments) * (time.perf_counter() - start)
        for delay, number in zip(delays, itertools.cycle([signal.SIGINT, signal.SIGALRM])):
            timer = threading.Timer(delay, os.kill, (os.getpid(), number))
            try:
                timer.start()
                call()
                timer.join()
                time.sleep(0.05)
            except KeyboardInterrupt:
                print("interrupted")
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
"""


def interruptions(script, folder):
    code = textwrap.dedent(PRELUDE) + textwrap.dedent(script)
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout.count("interrupted")


@pytest.mark.slow
def test_a_kernel_that_returns_a_named_tuple_does_not_crash(tmp_path):
    script = """
        from collections import namedtuple
        from bayesmodels.numerics.kernels import compiled_kernel

        Pair = namedtuple("Pair", "first second")

        @compiled_kernel(cache=False)
        def long(steps):
            total = 0.0
            for step in range(steps):
                total = np.sin(total + step)
            return Pair(np.full(1, total), np.zeros(1))

        interrupt(lambda: long(2_000_000), 10)
    """
    assert interruptions(script, tmp_path) == 10


@pytest.mark.slow
def test_long_calls_are_interrupted_at_many_moments(tmp_path):
    script = """
        from dataclasses import replace

        days = np.arange(1095)
        y = np.sin(days * 2 * np.pi / 7) + np.sin(days * 2 * np.pi / 365.25) + rng.normal(size=1095)
        series = bm.kalman.fit(y, seasonal=[7, 365.25], draws=25, random_seed=0)
        x = rng.normal(size=(400, 6)) + 3 * rng.integers(2, size=(400, 1))
        options = {"random_seed": 0, "draws": 100, "progressbar": False}
        for call in [
            lambda: replace(series).smoothed(),
            lambda: replace(series).to_html("report.html"),
            lambda: bm.kalman.auto(y[:60], seasonal=7, **options).forecast(7).to_frame(),
            lambda: bm.gmm.fit(x, 2, **options),
            lambda: bm.factor.fit(x, 1, **options),
            lambda: bm.linear.select("y ~ .", dict(zip("abcdey", x.T)), **options),
            lambda: bm.lda.fit(rng.poisson(1, (40, 30)), 2, **options),
        ]:
            interrupt(call, 6)
    """
    assert interruptions(script, tmp_path) == 7 * 6
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_threads_stop_at_their_next_kernel_once_their_caller_has_gone(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 2)
    step = compiled_kernel(cache=False)(lambda count: count + 1)
    started, gone, ended, steps = threading.Event(), threading.Event(), threading.Event(), []

    def work(item):
        if item == "interrupted":
            started.wait()
            raise KeyboardInterrupt
        try:
            steps.append(step(0))
            started.set()
            gone.wait()
            steps.append(step(1))
        finally:
            ended.set()

    with pytest.raises(KeyboardInterrupt):
        threads.in_threads(work, ["interrupted", "long"])
    gone.set()
    ended.wait()
    assert steps == [1]


def test_an_interrupted_save_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    path = bm.gamma_poisson.fit([1, 2]).save(tmp_path / "fit.nc")
    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", interrupt)  # the new file is whole, and not yet in place
    with pytest.raises(KeyboardInterrupt):
        bm.gamma_poisson.fit([30, 40]).save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before
