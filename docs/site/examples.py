"""Run the examples of the manual, and rewrite the output and the picture that follow each.

The `python` blocks of a page run in order, as one program. A `text` block right after one receives
what it printed. An image in `pictures/` right after that receives the figure that its last line
returned. With no arguments every page is run.
"""

import ast
import contextlib
import io
import re
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = re.compile(
    r"^```python\n(?P<code>(?s:.*?))^```\n"
    r"(?P<output>\n```text\n(?s:.*?)^```\n)?"
    r"(?P<image>\n!\[.*\]\((?P<picture>(?:docs/)?pictures/.+\.png)\)\n)?",
    re.MULTILINE,
)
DOTS_PER_INCH = 100  # a figure is then about as wide as the page's column of text


def run_as_cell(code: str, names: dict[str, object]) -> tuple[str, object]:
    """Run code as a notebook would, and return what it printed and the value of its last line."""
    statements = ast.parse(code).body
    last = statements.pop().value if isinstance(statements[-1], ast.Expr) else ast.Constant(None)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(ast.Module(statements, []), "example", "exec"), names)
        value = eval(
            compile(ast.fix_missing_locations(ast.Expression(last)), "example", "eval"), names
        )
    return "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines()), value


def refresh(page: Path) -> None:
    """Rewrite one page's outputs and pictures. Files that its examples write are thrown away."""
    names: dict[str, object] = {"__name__": "example"}

    def refreshed(example: re.Match[str]) -> str:
        printed, value = run_as_cell(example["code"], names)
        if example["picture"]:
            value.savefig(page.parent / example["picture"], dpi=DOTS_PER_INCH)
        output = f"\n```text\n{printed}```\n" if example["output"] else ""
        return f"```python\n{example['code']}```\n{output}{example['image'] or ''}"

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        text = EXAMPLE.sub(refreshed, page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for path in sys.argv[1:] or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        refresh(Path(path).resolve())
