"""Writing measured figures into the docs."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"


def markdown(rows: Sequence[Mapping[str, object]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(map(str, row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def rewrite_section(page: str, name: str, text: str) -> None:
    """Print `text`, and put it between the page's `<!-- name -->` and `<!-- end -->` marks."""
    print(text, flush=True)
    pattern = rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
    changed, count = re.subn(
        pattern, lambda _: f"{text}\n", (DOCS / page).read_text(encoding="utf-8")
    )
    if count != 1:
        raise LookupError(f"docs/{page} has no section marked {name!r}.")
    (DOCS / page).write_text(changed, encoding="utf-8")
