"""Run the notebooks in place, and keep the last picture of each for the gallery."""

import base64
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[2]


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, 4)
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(notebook, timeout=900, record_timing=False).execute(cwd=folder)
    nbformat.write(notebook, path)
    shown = [each.get("data", {}) for cell in notebook.cells for each in cell.get("outputs", [])]
    pictures = [each["image/png"] for each in shown if "image/png" in each]
    (ROOT / "docs" / "gallery" / f"{path.stem}.png").write_bytes(base64.b64decode(pictures[-1]))


if __name__ == "__main__":
    for notebook in map(Path, sys.argv[1:] or sorted(ROOT.glob("notebooks/*.ipynb"))):
        refresh(notebook)
