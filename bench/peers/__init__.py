"""The libraries that we are compared with. None is imported until it is asked for."""

from __future__ import annotations

import importlib
import os

from gpuragged.bench.peers.base import Peer

PEERS = {
    "cpu": ("numpy", "tensorflow", "awkward", "polars", "pyarrow", "torch"),
    "cuda": ("cupy", "torch", "cub", "awkward", "cudf"),
}


def load_peer(name: str, device: str) -> Peer | None:
    """None if it is not installed, or not for this device."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        return importlib.import_module(f"{__name__}.with_{name}").PEER(device)
    except ImportError:
        return None
