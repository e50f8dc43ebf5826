"""The folder of compiled programs. Whatever goes wrong with it only costs time."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs

MOST_BYTES = 2**29
_SUFFIX = ".program"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    """It is our own, also inside `AUTOLOOP_CACHE_DIR`, so that no other file is ever deleted."""
    given = os.environ.get("AUTOLOOP_CACHE_DIR")
    return (Path(given).expanduser() if given else platformdirs.user_cache_path("autoloop")) / "programs"


def _require_private(path: Path) -> None:
    """Its files are run, so nobody else may be able to write them."""
    status = path.stat()
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(f"others can write to {path}")


def names(key: str) -> list[str]:
    """Of the entries under `key`."""
    try:
        _require_private(home := folder())
        return [path.stem for path in home.glob(f"{key}-*{_SUFFIX}")]
    except OSError:
        return []


def read(name: str) -> bytes | None:
    path = folder() / (name + _SUFFIX)
    try:
        contents = path.read_bytes()
    except OSError:
        return None
    checksum, payload = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
    return payload if hashlib.sha256(payload).digest() == checksum else None


def touch(name: str) -> None:
    with contextlib.suppress(OSError):
        os.utime(folder() / (name + _SUFFIX))


def prepared() -> Path:
    """The folder, if entries can be written to it. Else raises `OSError`."""
    (home := folder()).mkdir(0o700, parents=True, exist_ok=True)
    _require_private(home)
    if not os.access(home, os.W_OK):
        raise PermissionError(f"{home} is read-only")
    return home


def write(name: str, payload: bytes) -> None:
    """Other processes see all of the file or none of it. May raise `OSError`."""
    descriptor, draft = tempfile.mkstemp(_SUFFIX, "draft", home := prepared())
    with open(descriptor, "wb") as file:
        file.write(hashlib.sha256(payload).digest() + payload)
    os.replace(draft, home / (name + _SUFFIX))
    _trim(home)


def _trim(home: Path) -> None:
    """Delete what was used longest ago."""
    total = 0
    for _, size, path in sorted(_files(home), reverse=True):
        if (total := total + size) > MOST_BYTES:
            path.unlink(missing_ok=True)


def _files(home: Path) -> Iterator[tuple[float, int, Path]]:
    for path in home.glob(f"*{_SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            yield status.st_mtime, status.st_size, path
