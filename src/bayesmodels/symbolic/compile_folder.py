"""Importing PyTensor when the home folder is read-only, which it would take for a fatal error."""

import atexit
import importlib
import os
import shutil
import sys
import tempfile
import threading
from pathlib import Path

from bayesmodels.errors import BayesModelsError

_LOCK = threading.Lock()


def import_pytensor() -> None:
    """Import PyTensor with a temporary folder for its cache, if it would otherwise have none.

    Nothing is done if the usual folder is writable, or if the user has chosen another.
    """
    with _LOCK:
        flags = os.environ.get("PYTENSOR_FLAGS")
        if "pytensor" in sys.modules or _is_chosen(flags or "") or _usual_folder_is_writable():
            return
        try:
            folder = tempfile.mkdtemp(prefix="pytensor-")
        except OSError:
            raise BayesModelsError(
                "This method compiles the model, and PyTensor needs a folder to write to. Neither "
                "the home folder nor a temporary one is writable: set TMPDIR to one that is."
            ) from None
        owner = os.getpid()  # a forked worker must not remove it
        atexit.register(lambda: os.getpid() == owner and shutil.rmtree(folder, ignore_errors=True))
        os.environ["PYTENSOR_FLAGS"] = f"{flags or ''},base_compiledir={Path(folder).as_posix()}"
        try:
            importlib.import_module("pytensor")
        finally:
            os.environ.pop("PYTENSOR_FLAGS")
            if flags is not None:
                os.environ["PYTENSOR_FLAGS"] = flags


def _is_chosen(flags: str) -> bool:
    """Tell whether PyTensor's flags or its configuration files name a folder for its cache."""
    files = os.environ.get("PYTENSORRC", "~/.pytensorrc").split(os.pathsep)
    paths = [Path(os.path.expanduser(name)) for name in files]
    texts = [
        p.read_text(errors="ignore") for p in paths if os.path.isfile(p) and os.access(p, os.R_OK)
    ]
    return any("base_compiledir" in text for text in (flags, *texts))


def _usual_folder_is_writable() -> bool:
    """Try to write a file in PyTensor's default folder, and in each cache that it holds."""
    local = os.environ.get("LOCALAPPDATA") if sys.platform == "win32" else None
    base = Path(local, "PyTensor") if local else Path(os.path.expanduser("~"), ".pytensor")
    try:
        base.mkdir(parents=True, exist_ok=True)
        for folder in (base, *base.glob("compiledir_*")):
            tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
