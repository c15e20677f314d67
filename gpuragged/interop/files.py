"""Writing a file so that nobody ever sees a part of it."""

from __future__ import annotations

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from typing import BinaryIO


@contextlib.contextmanager
def written_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends well. Otherwise `path` stays as it was."""
    target = os.path.realpath(path)  # a link keeps pointing at the file
    folder = os.path.dirname(target)
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"cannot write {os.fspath(path)}: there is no folder {folder}")
    replaces = os.path.exists(target)
    if replaces and not os.path.isfile(target):
        raise FileExistsError(f"cannot write {os.fspath(path)}: it exists, and is not a regular file")
    draft = os.path.join(folder, f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            if replaces:
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)
