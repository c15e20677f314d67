"""Generated source, as modules whose compiled code Numba can keep on disk."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
import tempfile
from pathlib import Path
from types import ModuleType


@functools.cache
def folder() -> Path | None:
    """This user's private cache folder, or None where there is none to write to."""
    try:
        base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        path = Path(os.environ.get("GPURAGGED_CACHE_DIR") or Path(base, "gpuragged"))
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
    except (OSError, RuntimeError):
        return None
    # What is cached here gets run, so nobody else may be able to put it there.
    private = os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return path if private and os.access(path, os.W_OK) else None


@functools.cache
def _package_digest() -> bytes:
    """Numba notices a change only in a function's own file, so the name covers what that file imports."""
    return b"".join(
        hashlib.sha256(p.read_bytes()).digest() for p in sorted(Path(__file__).parent.glob("*.py"))
    )


def load(source: str) -> tuple[ModuleType, bool]:
    """The source as a module, and whether it has a file for Numba to cache beside."""
    name = "gpuragged_kernel_" + hashlib.sha256(_package_digest() + source.encode()).hexdigest()[:32]
    path = _store(name, source)
    module = sys.modules[name] = ModuleType(name)
    exec(compile(source, str(path or f"<{name}>"), "exec"), module.__dict__)
    return module, path is not None


def _store(name: str, source: str) -> Path | None:
    if (home := folder()) is None:
        return None
    path = home / f"{name}.py"
    try:
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=home, suffix=".tmp", delete=False) as file:
                file.write(source)
            os.replace(file.name, path)
    except OSError:
        return None
    return path
