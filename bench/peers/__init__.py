"""The libraries that we are compared with. None is imported until it is asked for."""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Iterator

from gpuragged.bench.peers.base import Peer

PEERS = {
    "cpu": ("numpy", "tensorflow", "awkward", "polars", "pyarrow", "torch"),
    "cuda": ("cupy", "torch", "cub", "awkward", "cudf"),
}


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Native libraries log their start straight to the descriptor, which would break up the table."""
    with open(os.devnull, "wb") as nowhere, open(os.dup(2), "wb") as original:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)


def load_peer(name: str, device: str) -> Peer | None:
    """None if it is not installed, or not for this device."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        with _quietly():
            return importlib.import_module(f"{__name__}.with_{name}").PEER(device)
    except ImportError:
        return None
