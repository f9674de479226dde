"""A progress bar that appears only once work has proved to be long, and then clears itself.

A public call has one bar, however many tasks it starts. The bar follows the outermost task whose steps
can be counted, and a task inside that one fills in the step in hand. While nothing can be counted, as
when code is compiled, the bar pulses beside the time so far.
"""

import html
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

PATIENCE_SECONDS = 1.0
"""Work that ends sooner than this shows no bar, which would only flicker."""
REDRAW_SECONDS = 0.2
"""Five redraws a second look smooth, and do not flood a notebook with messages."""
TERMINAL_SETTINGS = {"FORCE_COLOR", "TTY_COMPATIBLE"}
"""The environment variables with which a user tells rich to treat a pipe as a terminal."""

type Advance = Callable[[float], None]
type Draw = Callable[[str, float | None, float], None]
"""It takes a label, the share that is done or None if that is unknown, and the seconds so far."""
type Screen = Callable[[], AbstractContextManager[Draw]]


@dataclass(eq=False)
class _Task:
    label: str
    total: float | None
    done: float = 0.0
    shown: float = 0.0
    """The largest share that the bar has shown for it, so that the bar never moves back."""


class _Bar:
    """The tasks of one public call, and a thread that draws them while the work itself is busy."""

    def __init__(self, screen: Screen | None) -> None:
        self._screen, self._tasks = screen, list[_Task]()
        self._lock, self._ended, self._cleanup = threading.Lock(), threading.Event(), ExitStack()
        self._started = time.monotonic()
        self._draw: Draw | None = None
        if screen:
            threading.Thread(target=self._keep_drawing, daemon=True).start()

    @contextmanager
    def running(self, task: _Task) -> Iterator[Advance]:
        """Count a task among those that are shown, and yield the function that advances it."""

        def advance(amount: float) -> None:
            with self._lock:
                task.done += amount

        with self._lock:
            self._tasks.append(task)
        try:
            yield advance
        finally:
            with self._lock:
                self._tasks.remove(task)

    def close(self) -> None:
        """Clear the bar, and draw no more."""
        self._ended.set()
        with self._lock:
            self._cleanup.close()

    def _keep_drawing(self) -> None:
        pause = PATIENCE_SECONDS
        while self._screen and not self._ended.wait(pause):
            pause = REDRAW_SECONDS
            with self._lock:
                if self._tasks and not self._ended.is_set():
                    self._draw = self._draw or self._cleanup.enter_context(self._screen())
                    self._draw(*self._state(), time.monotonic() - self._started)

    def _state(self) -> tuple[str, float | None]:
        """Return the label and the share to show."""
        share, outermost = 0.0, None
        for task in reversed(self._tasks):
            if task.total:
                share, outermost = min(1.0, (task.done + share) / task.total), task
        if outermost is None:
            return self._tasks[-1].label, None
        outermost.shown = max(outermost.shown, share)
        return outermost.label, outermost.shown


_CURRENT: ContextVar[_Bar | None] = ContextVar("progress_bar", default=None)


@contextmanager
def progress(label: str, total: float | None, enabled: bool) -> Iterator[Advance]:
    """Yield a function that any thread may call with each amount of work done, out of `total`.

    A `total` of None is for work whose steps cannot be counted. Inside other such work, it is the
    outermost `enabled` that decides whether there is a bar.
    """
    with ExitStack() as stack:
        if (bar := _CURRENT.get()) is None:
            bar = _Bar(_screen() if enabled else None)
            stack.callback(bar.close)
            stack.callback(_CURRENT.reset, _CURRENT.set(bar))
        yield stack.enter_context(bar.running(_Task(label, total)))


def with_progress[**P, R](label: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Give a bar to a method that may be slow, if its object's `_shows_progress` is true."""

    def decorate(method: Callable[P, R]) -> Callable[P, R]:
        @wraps(method)
        def shown(*args: P.args, **options: P.kwargs) -> R:
            owner: Any = args[0]
            with progress(label, None, owner._shows_progress):
                return method(*args, **options)

        return shown

    return decorate


def _screen() -> Screen | None:
    """Return what opens a bar here, or None if the output goes to a file or a pipe.

    The libraries are imported now, since two threads that import them at once may meet half a module.
    """
    if "ipykernel" in sys.modules:
        import IPython.display  # noqa: F401

        return _notebook_bar
    if not (getattr(sys.stderr, "isatty", bool)() or os.environ.keys() & TERMINAL_SETTINGS):
        return None
    import rich.progress

    console = rich.console.Console(stderr=True, force_jupyter=False)
    return partial(_terminal_bar, console) if console.is_terminal else None


@contextmanager
def _terminal_bar(console: "Console") -> Iterator[Draw]:
    from rich.markup import escape
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    columns = (
        "{task.description}",
        BarColumn(),
        TaskProgressColumn(),
        "{task.fields[seconds]:.0f} s",
    )
    with Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        # A task of rich's cannot lose its total, so one counts and another pulses.
        counting, pulsing = (bar.add_task("", total=total, visible=False) for total in (1.0, None))

        def draw(label: str, share: float | None, seconds: float) -> None:
            shown, hidden = (pulsing, counting) if share is None else (counting, pulsing)
            bar.update(hidden, visible=False)
            bar.update(
                shown, description=escape(label), completed=share, visible=True, seconds=seconds
            )
            bar.refresh()

        yield draw


@contextmanager
def _notebook_bar() -> Iterator[Draw]:
    # rich needs ipywidgets to redraw in a notebook; a plain element needs nothing.
    from IPython.display import HTML, DisplayHandle

    handle = DisplayHandle()
    handle.display(HTML(""))

    def draw(label: str, share: float | None, seconds: float) -> None:
        value = "" if share is None else f' value="{share}"'
        handle.update(HTML(f"<progress{value}></progress> {html.escape(label)}, {seconds:.0f} s"))

    try:
        yield draw
    finally:
        handle.update(HTML(""))
