"""Object code on disk, by a digest of all that it depends on. The cache is only ever a shortcut."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

FORMAT = b"ppl object code 1\n"
MOST_BYTES = 100_000_000


def folder() -> Path:
    if chosen := os.environ.get("PPL_CACHE_DIR"):
        return Path(chosen) / "ppl-objects"
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "ppl-objects"


def _is_private(place: Path) -> bool:
    """Code that someone else could have written must not be run."""
    status = place.stat()
    return os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)


def fetch(key: str, make: Callable[[], bytes]) -> bytes:
    """The stored code for `key`; or, if it is absent or damaged, new code."""
    name = hashlib.sha256(key.encode()).hexdigest()
    place = folder()

    def header(code: bytes) -> bytes:
        return FORMAT + hashlib.sha256(name.encode() + code).digest()

    with contextlib.suppress(OSError):
        stored = (place / f"{name}.o").read_bytes()
        code = stored[len(header(b"")) :]
        if _is_private(place) and stored.startswith(header(code)):
            return code
    code = make()
    with contextlib.suppress(OSError):
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(place):
            with tempfile.NamedTemporaryFile(dir=place, suffix=".o", delete=False) as file:
                file.write(header(code) + code)
            os.replace(file.name, place / f"{name}.o")
            _trim(place)
    return code


def _trim(place: Path) -> None:
    files = sorted(((path.stat(), path) for path in place.glob("*.o")), key=lambda file: -file[0].st_mtime)
    room = MOST_BYTES
    for status, path in files:
        room -= status.st_size
        if room < 0:
            path.unlink()
