"""The README, the docs, the studies and the notebooks all run, and print no warnings."""

import re
import runpy
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[2]
FENCE = re.compile(r"(?ms)^```python\n(.*?)^```")
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if FENCE.search(page.read_text(encoding="utf-8"))
]

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning",
    "error::RuntimeWarning",
    "error::FutureWarning",
    "ignore:DataTree.ds is deprecated",  # ArviZ's own use of xarray
)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, capsys):
    script = Path("page.py")
    script.write_text("\n".join(FENCE.findall(page.read_text(encoding="utf-8"))), encoding="utf-8")
    runpy.run_path(str(script))
    assert not capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("study", sorted(ROOT.glob("models/*.py")), ids=lambda path: path.name)
def test_study(study, capsys):
    runpy.run_path(str(study), run_name="__main__")
    printed = capsys.readouterr()
    assert printed.out
    assert not printed.err


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebook(path):
    notebook = NotebookClient(nbformat.read(path, 4), timeout=900).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert any("image/png" in output.get("data", {}) for output in outputs)


def test_links_between_pages_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
