"""Laying a figure out so that no label is clipped, on a page or on a phone."""

import re
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, MaxNLocator

NARROW_WIDTH = 3.9
"""In inches. On a phone's 360 pixels, text of 9 points is then about 11 pixels high."""
MOST_STACKED = 6
"""On a phone, up to this many panels stand one above another, and more go two to a row."""
PANEL_MARGIN = 0.65
"""The inches that a panel's title, ticks and label add to its height."""
TALLEST_PANEL = 2.3
"""A panel without a label for each row is cut to so many inches on a phone, to keep its proportions."""
SHORTEST_PANEL = 1.4
OVERHANG = 1.1
"""A label may be this many times as long as its axis, since the gaps between panels are free."""
UPRIGHT_OVERHANG = 0.1
"""The inches by which an upright label may be longer than its axis."""
FEWEST_CHARACTERS = 11
"""No line is cut shorter, so that ordinary words stay whole."""
MOST_PASSES = 3
"""Wrapping one label shrinks the panels, which may leave another too long."""
WIDE_ONLY = "wide only"
"""The `gid` of small print for which a phone has no room."""


class FittedLabels(ConstrainedLayoutEngine):
    """Matplotlib's constrained layout, which also wraps labels and parts ticks that do not fit.

    By itself, it makes room only across a label and not along it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._wrapped: dict[Text, tuple[str, str]] = {}
        """For each label that was wrapped, its text before and after."""

    def execute(self, fig: Figure) -> Any:
        for label, (
            whole,
            wrapped,
        ) in self._wrapped.items():  # the figure may have another size now
            if label.get_text() == wrapped:
                label.set_text(whole)
        self._wrapped.clear()
        layout, panels = super().execute(fig), [axes for axes in fig.axes if axes.get_visible()]
        for _ in range(MOST_PASSES):
            changes = [self._wrap(text, 0.97 * fig.bbox.width) for text in fig.texts]
            for axes in panels:
                changes += [self._wrap(label, room) for label, room in _rooms(axes).items()]
                changes.append(_part_ticks(axes))
            if not any(changes):
                break
            layout = super().execute(fig)
        for axes in panels:  # one word may be too long for a narrow panel at the edge
            if axes.get_xlabel() and axes.xaxis.label.get_window_extent().x1 > fig.bbox.x1:
                axes.xaxis.label.set(x=1, horizontalalignment="right")
        return layout

    def _wrap(self, label: Text, room: float) -> bool:
        """Break a label into lines of at most `room` pixels. Return whether that changed it."""
        if not (text := label.get_text()):
            return False
        extent = label.get_window_extent()
        if (length := extent.height if label.get_rotation() == 90 else extent.width) <= room:
            return False
        whole = self._wrapped.get(label, (text,))[0]
        fitting = int(0.92 * max(map(len, text.split("\n"))) * room / length)
        wrapped = _in_lines(whole, max(FEWEST_CHARACTERS, fitting))
        self._wrapped[label] = whole, wrapped
        label.set_text(wrapped)
        return wrapped != text


def narrow(figure: Figure) -> None:
    """Lay out for a phone a figure that has been drawn: as narrow, with its panels one above another."""
    panels = [
        axes for axes in figure.axes if axes.get_visible() and axes.get_label() != "<colorbar>"
    ]
    for text in (text for axes in panels for text in axes.texts if text.get_gid() == WIDE_ONLY):
        text.set_visible(False)
    height = figure.get_figheight()
    if not _keeps_its_grid(panels):
        height = _stack(figure, panels)
    elif len(panels) == 1 and not _labels_its_rows(panels[0]):
        height = min(height, TALLEST_PANEL + 1.0)
    figure.set_size_inches(NARROW_WIDTH, height)


def _keeps_its_grid(panels: list[Axes]) -> bool:
    """Say whether the panels are one column already, or two that share a label for each row."""
    if all(axes.get_subplotspec().get_geometry()[1] == 1 for axes in panels):  # type: ignore[union-attr]
        return True
    shares_rows = len(panels) == 2 and panels[0].get_shared_y_axes().joined(*panels)
    return shares_rows and _labels_its_rows(panels[0])


def _labels_its_rows(axes: Axes) -> bool:
    locator = axes.yaxis.get_major_locator()
    return isinstance(locator, FixedLocator) and len(locator()) > 0


def _stack(figure: Figure, panels: list[Axes]) -> float:
    """Move the panels to a grid of one or two columns, and return the height that the figure needs."""
    across = 1 if len(panels) <= MOST_STACKED else 2
    rows: list[list[Axes]] = []
    for axes in panels:
        if rows and len(rows[-1]) < across and not _spans(axes) and not _spans(rows[-1][0]):
            rows[-1].append(axes)
        else:
            rows.append([axes])
    heights = [row[0].get_position().height * figure.get_figheight() for row in rows]
    heights = [
        height if _labels_its_rows(row[0]) else min(max(height, SHORTEST_PANEL), TALLEST_PANEL)
        for height, row in zip(heights, rows, strict=True)
    ]
    grid = figure.add_gridspec(len(rows), across, height_ratios=heights)
    shares_labels = not all(axes.yaxis.get_tick_params().get("labelleft", True) for axes in panels)
    for place, row in enumerate(rows):
        for column, axes in enumerate(row):
            axes.set_subplotspec(grid[place, :] if _spans(axes) else grid[place, column])
            if shares_labels:
                axes.tick_params(labelleft=column == 0)
    colour_bars = sum(axes.get_label() == "<colorbar>" for axes in figure.axes)
    return sum(heights) + PANEL_MARGIN * (len(rows) + colour_bars) + 0.4


def _spans(axes: Axes) -> bool:
    return len(axes.get_subplotspec().colspan) > 1  # type: ignore[union-attr]


def _rooms(axes: Axes) -> dict[Text, float]:
    """Return the pixels that each of a panel's titles and labels may take along its own direction."""
    box, page = axes.bbox, axes.figure.bbox
    middle, level = (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2
    across = min(OVERHANG * box.width, 2 * middle, 2 * (page.x1 - middle))
    upright = min(box.height + UPRIGHT_OVERHANG * axes.figure.dpi, 2 * level, 2 * (page.y1 - level))
    texts = (child for child in axes.get_children() if isinstance(child, Text))
    rooms = {title: box.width for title in texts if title not in axes.texts}
    return rooms | {axes.title: across, axes.xaxis.label: across, axes.yaxis.label: upright}


def _in_lines(text: str, most: int) -> str:
    """Break text into lines of at most so many characters, at a space or punctuation if it can."""
    piece = rf"(?:\\.|[^\\]){{1,{most}}}"  # an escape is never split
    pattern = re.compile(rf"{piece}(?:$|(?<=[ _/.(])|(?= ))|{piece}")
    parts = (part.strip() for line in text.split("\n") for part in pattern.findall(line))
    return "\n".join(filter(None, parts))


def _part_ticks(axes: Axes) -> bool:
    """Slant or thin the horizontal axis' labels if they run into each other. Return whether they did."""
    low, high = sorted(axes.get_xlim())
    labels = [
        label
        for label in axes.get_xticklabels()
        if label.get_text() and not label.get_rotation() and low <= label.get_position()[0] <= high
    ]
    # An axis may have each label both below and above.
    boxes = [
        label.get_window_extent() for label in {x.get_position()[0]: x for x in labels}.values()
    ]
    gap = 0.04 * axes.figure.dpi
    if not any(left.x1 + gap > right.x0 for left, right in pairwise(boxes)):
        return False
    if isinstance(locator := axes.xaxis.get_major_locator(), MaxNLocator):
        locator.set_params(nbins=max(2, len(labels) // 2))
    else:
        axes.tick_params("x", labelrotation=45)
        for label in labels:
            label.set_horizontalalignment("right")
    return True
