"""The pandas tables that fits return, which print whole and under their caption.

By default pandas drops the middle columns of a wide table and cuts long text short. That would hide
an interval, or the advice of a check. These subclasses change the display and nothing else.
"""

from html import escape

import pandas as pd

LINE_WIDTH = 100
"""The characters in a printed line, unless pandas is set to more. Further columns go in a block below."""
LONGEST_CELL = 50
"""A column with longer text than this, such as advice, is printed below the table, a line for each row."""
NOT_RELIABLE = "NOT RELIABLE"


class ResultTable(pd.DataFrame):
    """A DataFrame that prints every column, under any `caption` and `reliable` flag in its `attrs`."""

    @property
    def _constructor(self) -> type["ResultTable"]:
        return ResultTable

    def __repr__(self) -> str:
        table, is_prose = pd.DataFrame(self), [_is_prose(column) for _, column in self.items()]
        if all(is_prose):
            is_prose = [False] * len(is_prose)
        most_rows, fewest_rows = map(pd.get_option, ("display.max_rows", "display.min_rows"))
        body = table.loc[:, [not prose for prose in is_prose]].to_string(
            max_rows=most_rows,
            min_rows=fewest_rows,
            line_width=max(LINE_WIDTH, pd.get_option("display.width") or 0),
            show_dimensions=bool(most_rows and len(table) > most_rows),
        )
        below = [_prose(column, most_rows) for _, column in table.loc[:, is_prose].items()]
        return "\n".join(filter(None, [_heading(self), body, *below]))

    def _repr_html_(self) -> str | None:
        if not pd.get_option("display.notebook_repr_html"):
            return None
        most_rows, heading = pd.get_option("display.max_rows"), _heading(self)
        body = pd.DataFrame(self).to_html(
            max_rows=most_rows, show_dimensions=bool(most_rows and len(self) > most_rows)
        )
        caption = f"<div><strong>{escape(heading)}</strong></div>" if heading else ""
        return f'<div class="tex2jax_ignore mathjax_ignore">{caption}{body}</div>'


class ResultRow(pd.Series):
    """A Series that prints under any `caption` and `reliable` flag in its `attrs`."""

    @property
    def _constructor(self) -> type["ResultRow"]:
        return ResultRow

    def __repr__(self) -> str:
        return "\n".join(filter(None, [_heading(self), repr(pd.Series(self))]))


def _heading(table: pd.DataFrame | pd.Series) -> str:
    """Write the line above a table: its caption, and a flag if its figures are in doubt."""
    flag = "" if table.attrs.get("reliable", True) else NOT_RELIABLE
    return "; ".join(filter(None, [table.attrs.get("caption", ""), flag]))


def _is_prose(column: pd.Series) -> bool:
    """Say whether a column holds text that is too long to print beside the others."""
    return column.dtype.kind == "O" and any(
        isinstance(cell, str) and len(cell) > LONGEST_CELL for cell in column
    )


def _prose(column: pd.Series, most_rows: int | None) -> str:
    """Write a column of long text under its name, with a line for each row that has any."""
    lines = [f"  {label}: {text}" for label, text in column.dropna().items() if text != ""]
    if most_rows and len(lines) > most_rows:
        lines[most_rows:] = [f"  ... and {len(lines) - most_rows:,} more"]
    return "\n".join([f"{column.name}:", *lines])
