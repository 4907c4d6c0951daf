"""Serves the notebooks in JupyterLab."""

import os
import secrets
import shutil
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

from lab.files import NOTEBOOKS, can_write_in, file_errors, writable_cache_folder

_FIRST_NOTEBOOK = "01-device.ipynb"
_EXTENSIONS = Path(__file__).with_name("jupyterlab")


def _copy_notebooks(folder: Path) -> None:
    """It never replaces one that is there: the user may have edited it."""
    with file_errors("copy the notebooks to", folder, "name another folder with --dir"):
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in NOTEBOOKS.glob("*.ipynb"):
            if not (folder / notebook.name).exists():
                shutil.copyfile(notebook, folder / notebook.name)


def _spare_a_read_only_home() -> None:
    from jupyter_core.paths import jupyter_config_dir, jupyter_data_dir, jupyter_runtime_dir

    usual = {
        "JUPYTER_RUNTIME_DIR": jupyter_runtime_dir(),
        "JUPYTER_DATA_DIR": jupyter_data_dir(),
        "JUPYTERLAB_WORKSPACES_DIR": jupyter_config_dir(),
    }
    for variable, folder in usual.items():
        if not can_write_in(Path(os.environ.get(variable) or folder)):
            os.environ[variable] = str(writable_cache_folder() / variable.lower())


def _without_the_news(handler: object, config: dict[str, Any]) -> dict[str, Any]:
    """Its question, about news that this server never fetches, would cover a panel's buttons."""
    disabled = [*config.get("disabledExtensions", ()), "@jupyterlab/apputils-extension:announcements"]
    return config | {"disabledExtensions": disabled}


def serve(folder: Path, port: int, browser: bool) -> None:
    from jupyterlab.labapp import LabApp

    _copy_notebooks(folder)
    _spare_a_read_only_home()
    # Given as arguments, the address and the token win over any Jupyter configuration that opens them up.
    # The server runs in this process, so the token appears in no process list.
    token = "t" + secrets.token_hex(24)  # the letter keeps it from being read as a number
    page = f"lab/tree/{quote(_FIRST_NOTEBOOK)}"
    options = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": port,
        "ServerApp.root_dir": folder.resolve(),
        "ServerApp.allow_root": hasattr(os, "geteuid") and os.geteuid() == 0,
        "IdentityProvider.token": token,
        "LabApp.open_browser": browser,
        "ServerApp.open_browser": browser,
        "LabApp.default_url": f"/{page}",
        "ServerApp.log_level": "WARN",
        "LabApp.log_level": "WARN",
        "ServerApp.answer_yes": True,  # one Ctrl+C stops it
        "LabApp.extra_labextensions_path": _EXTENSIONS,
        "LabApp.news_url": "",
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    }
    server = LabApp.initialize_server([f"--{name}={value}" for name, value in options.items()])
    server.web_app.settings["page_config_hook"] = _without_the_news
    # Jupyter masks a token that it did not make itself, so its own line would not let anyone in.
    print(f"Serving the notebooks in {folder}. Ctrl+C stops it. Open this address:", file=sys.stderr)
    print(f"{server.connection_url}{page}?token={token}", flush=True)
    server.start()
