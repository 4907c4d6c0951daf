"""Binary blobs on disk. A cache that is damaged or cannot be written costs time, never a result."""

import contextlib
import hashlib

from lab.files import cache_folder, write_atomically

_DIGEST_BYTES = hashlib.sha256().digest_size


def load(name: str) -> bytes | None:
    try:
        stored = (cache_folder() / name).read_bytes()
    except OSError:
        return None
    digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return content if hashlib.sha256(content).digest() == digest else None


def store(name: str, content: bytes) -> None:
    path = cache_folder() / name
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, hashlib.sha256(content).digest() + content)
