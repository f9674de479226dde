"""Figures in our style, made without pyplot so that no global state is touched."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesmodels.core.arrays import Array
from bayesmodels.core.threads import restored_filters
from bayesmodels.reports.figure_layout import FittedLabels, narrow

# Okabe and Ito's colours, which stay apart under every common colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW = COLOURS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#B8A900",
)
INK = "#222222"
GREY = "#8A8A8A"
MARKERS = "os^DvP*X"
"""Shapes that tell series apart without colour."""
MOST_POINTS = 3000
"""More points than this would hide each other, and make the picture slow to draw."""
WIDTH = 7.2
"""The width of every figure in inches, which fits a notebook's cell and the report's column."""
WIDE_DPI = 150
NARROW_DPI = 190
"""That is two pixels of the image to each of a phone's."""
PALETTE_COLOURS = 96
"""The colours of an image in a report. Fewer make a lighter page, and coarser edges."""


class Canvas(Figure):
    """A Matplotlib figure that shows itself in a notebook, whether or not pyplot is in use."""

    place_legend: Callable[[], None] | None = None
    """It makes the legend afresh, to suit the figure's present width."""

    def _repr_png_(self) -> bytes:
        return png(self)


def new_figure(
    rows: int = 1, columns: int = 1, height: float = 3.6, **options: Any
) -> tuple[Figure, Array]:
    """Make a figure, and return it with its axes in a flat array. `options` go to `Figure.subplots`."""
    figure = Canvas(figsize=(WIDTH, height), layout=FittedLabels(), facecolor="white")
    axes = figure.subplots(rows, columns, squeeze=False, **options).ravel()
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.spines[["left", "bottom"]].set_color(GREY)
        panel.tick_params(color=GREY, labelsize=9)
        panel.set_prop_cycle(color=COLOURS)
    return figure, axes


def new_panels(count: int, columns: int, height: Callable[[int], float]) -> tuple[Figure, Array]:
    """Make a figure with `count` axes, in rows of `columns`.

    `height` gives inches from the number of rows.
    """
    rows = max(1, -(-count // columns))
    figure, axes = new_figure(rows, columns, height(rows))
    for spare in axes[count:]:
        spare.set_visible(False)
    return figure, axes[:count]


def add_legend(figure: Figure, ncols: int, side: str = "upper", **options: Any) -> None:
    """Put the legend of the first axes outside all the axes, in as many of `ncols` columns as fit."""
    for legend in list(figure.legends):
        legend.remove()
    entries = figure.axes[0].get_legend_handles_labels()
    longest = max(map(len, entries[1]), default=1)
    entry_points = 4.9 * longest + 46  # roughly, for its characters and for its handle and gaps
    fitting = max(1, min(ncols, int(72 * figure.get_figwidth() / entry_points)))
    place: Any = f"outside {side} center"
    figure.legend(*entries, loc=place, ncols=fitting, frameon=False, fontsize=9, **options)
    if isinstance(figure, Canvas):
        figure.place_legend = partial(add_legend, figure, ncols, side, **options)


def say_omitted(figure: Figure, **counts: tuple[int, int]) -> None:
    """Add a footnote on whatever is only partly drawn. Each keyword is a noun, with (drawn, total)."""
    cut = [
        f"{drawn:,} of {total:,} {noun}" for noun, (drawn, total) in counts.items() if drawn < total
    ]
    if cut:
        figure.supxlabel(f"This shows {' and '.join(cut)}.", fontsize=9, color=INK)


def draw_interval(axes: Axes, low: float, middle: float, high: float, label: str = "") -> None:
    """Draw an interval as a bar on the horizontal axis, with a dot at its middle."""
    bar: dict[str, Any] = {"linewidth": 4, "solid_capstyle": "butt", "clip_on": False, "zorder": 3}
    axes.plot([low, high], [0, 0], color=BLUE, label=label, **bar)
    axes.plot(middle, 0, "o", color=INK, markersize=5, clip_on=False, zorder=4)


def plain_label(text: object, most: int = 48) -> str:
    """Shorten a user's label, and keep Matplotlib from reading it as mathematics.

    Every label that a user chose must go through here.
    """
    text = " ".join(str(text).split())
    text = text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"
    # A legend skips a label that starts with an underscore.
    text = f" {text}" if text.startswith("_") else text
    return text.replace("$", r"\$")


def some_rows(count: int, most: int = MOST_POINTS) -> Array:
    """Choose the rows to draw: all of them, or the same random few each time."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def png(figure: Figure, dpi: int = 100) -> bytes:
    """Render a figure as the bytes of a PNG file."""
    buffer = io.BytesIO()
    with _any_labels():
        figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()


def data_uris(figure: Figure) -> tuple[str, str]:
    """Render a figure as two inline images: as it is, and for a phone. It is left as the second."""
    wide = _data_uri(figure, WIDE_DPI)
    narrow(figure)
    if isinstance(figure, Canvas) and figure.place_legend:
        with _any_labels():
            before = figure.legends[0].get_window_extent().height
            figure.place_legend()
            taller = (figure.legends[0].get_window_extent().height - before) / figure.dpi
        figure.set_figheight(figure.get_figheight() + max(taller, 0))
    return wide, _data_uri(figure, NARROW_DPI)


@contextmanager
def _any_labels() -> Iterator[None]:
    """Keep Matplotlib from warning of users' labels, which may be in any script and of any length."""
    with restored_filters:
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        yield


def _data_uri(figure: Figure, dpi: int) -> str:
    """Render a figure as an inline image, on a small palette to keep pages light."""
    from PIL import Image

    buffer = io.BytesIO()
    image = Image.open(io.BytesIO(png(figure, dpi))).convert("RGB")
    image.quantize(PALETTE_COLOURS, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        buffer, "png"
    )
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
