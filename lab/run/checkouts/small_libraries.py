"""Compiles a few lines of C into a shared library, once."""

import hashlib
import subprocess
import tempfile
from pathlib import Path

from lab.errors import SetupError
from lab.files import file_errors
from lab.run.checkouts import cache
from lab.run.checkouts.toolchain import c_compiler


def library_of(source: str) -> Path:
    folder = cache.place_of(cache.LIBRARIES)
    library = folder / f"{hashlib.sha256(source.encode()).hexdigest()[:16]}.so"
    with file_errors("write", library, cache.NO_ROOM):
        if library.is_file():
            return library
        if not (cc := c_compiler()):
            raise SetupError("this needs a C compiler; install gcc, or name one in CC")
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as partial:
            command = [cc, "-shared", "-fPIC", "-x", "c", "-", "-o", f"{partial}/library"]
            done = subprocess.run(command, input=source, text=True, capture_output=True, start_new_session=True)
            if done.returncode:
                raise SetupError(f"{cc} cannot make a library: {' '.join(done.stderr.split())[:200]}")
            Path(partial, "library").replace(library)
    return library
