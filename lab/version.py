import functools
import hashlib
from pathlib import Path

__version__ = "0.1.0"


@functools.cache
def identity() -> str:
    """Two checkouts can have one version, so it adds a hash of the code and the shaders.

    A client calls this on every worker, so it must keep its name and its place.
    """
    package, digest = Path(__file__).parent, hashlib.sha256()
    shaders = package / "_bundled" / "shaders" if (package / "_bundled").is_dir() else package.parent / "shaders"
    for folder, patterns in ((package, ["*.py"]), (shaders, ["*.comp", "*.glsl"])):
        files = {file.relative_to(folder).as_posix(): file for pattern in patterns for file in folder.rglob(pattern)}
        for name in sorted(files):
            digest.update(ascii((name, files[name].read_bytes().splitlines())).encode())
    return f"{__version__}+{digest.hexdigest()[:8]}"
