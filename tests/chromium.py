"""Finds a Chromium, and gets one where there is none. It needs no root, and changes nothing outside the cache."""

import platform
import shlex
import shutil
import subprocess
import sys

import filelock

from lab.files import writable_cache_folder

_LAUNCHER = """#!/bin/sh
root={root}
for folder in "$root"/lib/*-gnu "$root"/usr/lib/*-gnu "$root"/usr/lib/*-gnu/pulseaudio; do
  export LD_LIBRARY_PATH="$folder${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
done
[ -e /etc/fonts/fonts.conf ] || export FONTCONFIG_PATH="$root/etc/fonts" XDG_DATA_HOME="$root/usr/share"
exec "$root/usr/lib/chromium/chromium" "$@"
"""


def chromium_path():
    """None stands for Playwright's own build."""
    if on_path := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None):
        return on_path
    folder = writable_cache_folder() / "tools" / "chromium"
    with filelock.FileLock(f"{folder}.lock"):
        # Debian's package brings the libraries that it needs, and Playwright's build does not.
        if sys.platform == "linux" and platform.freedesktop_os_release()["ID"] == "debian":
            return str(_unpacked_from_debian(folder))
        subprocess.run([sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"], check=True)
        return None


def _unpacked_from_debian(folder):
    launcher, state, root = folder / "chromium", folder / "apt", folder / "root"
    if not launcher.exists():
        shutil.rmtree(folder, ignore_errors=True)
        for name in ("lists", "archives"):
            (state / name / "partial").mkdir(parents=True)
        settings = {"Dir::State::Lists": state / "lists", "Dir::Cache": state, "Debug::NoLocking": 1}
        apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "--download-only", "--no-install-recommends", "chromium"], check=True)
        for package in state.glob("archives/*.deb"):
            subprocess.run(["dpkg", "--extract", package, root], check=True)
        shutil.rmtree(state)
        launcher.touch(0o755)
        launcher.write_text(_LAUNCHER.format(root=shlex.quote(str(root))))
    return launcher
