"""Writing measured figures into the docs."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"


def markdown(rows: Sequence[Mapping[str, object]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(map(str, row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def rewrite_section(page: str, name: str, table: str, partial: bool = False) -> None:
    """Print a table, and put it between the page's `<!-- name -->` and `<!-- end -->` marks.

    A `partial` table replaces only the rows that have the same first cell.
    """
    print(table, flush=True)
    text = (DOCS / page).read_text(encoding="utf-8")
    found = re.search(rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", text)
    if found is None:
        raise LookupError(f"docs/{page} has no section marked {name!r}.")
    lines = [*(found[0].splitlines() if partial else []), *table.splitlines()]
    rows = "".join({line.split("|")[1]: f"{line}\n" for line in lines}.values())
    (DOCS / page).write_text(text[: found.start()] + rows + text[found.end() :], encoding="utf-8")
