"""A progress bar that appears only once work has proved to be long, and then clears itself."""

import html
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

PATIENCE_SECONDS = 1.0
"""Work that ends sooner than this shows no bar, which would only flicker."""
REDRAW_SECONDS = 0.2
"""Five redraws a second look smooth, and do not flood a notebook with messages."""

type Advance = Callable[[float], None]

# Work inside work that has a bar gets none of its own, but keeps the outer one moving.
_OUTER: ContextVar[Advance | None] = ContextVar("outer_progress", default=None)


@contextmanager
def progress(label: str, total: float, enabled: bool) -> Iterator[Advance]:
    """Yield a function that any thread may call with each amount of work done, out of `total`."""
    if outer := _OUTER.get():
        yield lambda _: outer(0)
        return
    lock = threading.Lock()
    done, due = 0.0, time.monotonic() + PATIENCE_SECONDS
    draw: Advance | None = None

    with ExitStack() as stack:

        def advance(amount: float) -> None:
            nonlocal done, due, draw
            with lock:
                done += amount
                if enabled and time.monotonic() >= due:
                    bar = _notebook_bar if "ipykernel" in sys.modules else _terminal_bar
                    draw = draw or stack.enter_context(bar(label))
                    draw(min(1.0, done / total))
                    due = time.monotonic() + REDRAW_SECONDS

        _OUTER.set(advance)
        try:
            yield advance
        finally:
            _OUTER.set(None)
            with lock:  # a worker that outlives an interruption must not open a new bar
                enabled = False


@contextmanager
def _terminal_bar(label: str) -> Iterator[Advance]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True, force_jupyter=False)
    with Progress(
        console=console,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(escape(label), total=1.0)
        yield lambda share: bar.update(task, completed=share)


@contextmanager
def _notebook_bar(label: str) -> Iterator[Advance]:
    # rich needs ipywidgets to redraw in a notebook; a plain element needs nothing.
    from IPython.display import HTML, DisplayHandle

    handle = DisplayHandle()
    handle.display(HTML(""))
    text = html.escape(label)
    try:
        yield lambda share: handle.update(HTML(f'<progress value="{share}"></progress> {text}'))
    finally:
        handle.update(HTML(""))
