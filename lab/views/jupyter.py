"""Serves the notebooks in JupyterLab."""

import os
import secrets
import shutil
from pathlib import Path
from urllib.parse import quote

from lab.files import NOTEBOOKS, file_errors

_FIRST_NOTEBOOK = "cliffs.ipynb"


def copy_notebooks(folder: Path) -> None:
    """Never over one that is there: the user may have edited it."""
    with file_errors("copy the notebooks to", folder):
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in NOTEBOOKS.glob("*.ipynb"):
            if not (folder / notebook.name).exists():
                shutil.copyfile(notebook, folder / notebook.name)


def serve(folder: Path, port: int, browser: bool) -> None:
    from jupyterlab.labapp import LabApp

    copy_notebooks(folder)
    # Given as arguments, the address and the token win over any Jupyter configuration that opens them up.
    # The server runs in this process, so the token appears in no process list.
    options = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": port,
        "ServerApp.root_dir": folder.resolve(),
        "ServerApp.allow_root": hasattr(os, "geteuid") and os.geteuid() == 0,
        "IdentityProvider.token": "t" + secrets.token_hex(24),  # the letter keeps it from being read as a number
        "LabApp.open_browser": browser,
        "ServerApp.open_browser": browser,
        "LabApp.default_url": f"/lab/tree/{quote(_FIRST_NOTEBOOK)}",
        "LabApp.news_url": "",
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    }
    LabApp.launch_instance([f"--{name}={value}" for name, value in options.items()])
