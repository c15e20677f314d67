"""One suite for every back end: `cpu`, and either `emulated` or, where a GPU works, `cuda`."""

import contextlib
import gc
import shutil

import cupy as real_cupy
import pytest
from hypothesis import HealthCheck, settings

from tests import emulator as cuda_emulator

BACKENDS = pytest.StashKey[list[str]]()

settings.register_profile(
    "gpuragged",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    # `device` holds no state that one example could leave for the next.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("gpuragged")
gc.set_threshold(20_000)


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        choices=["cpu", "emulated", "cuda"],
        help="run on this back end (repeatable); by default cpu, and cuda where it works or else emulated",
    )


def pytest_configure(config):
    backends = config.getoption("backend") or ["cpu", "cuda" if real_cupy.cuda.is_available() else "emulated"]
    if "cuda" in backends and "emulated" in backends:
        raise pytest.UsageError("the emulator takes CuPy's place, so run `cuda` and `emulated` separately")
    if "cuda" in backends and not real_cupy.cuda.is_available():
        raise pytest.UsageError("--backend cuda: CuPy finds no working GPU")
    if "emulated" in backends and not shutil.which("g++"):
        raise pytest.UsageError("the CUDA emulator needs g++: install it, or pass --backend cpu")
    if "cuda" not in backends:
        cuda_emulator.install(devices=0)
    config.stash[BACKENDS] = list(dict.fromkeys(backends))


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        left_out = "cpu" if "gpu" in metafunc.fixturenames else None
        metafunc.parametrize(
            "backend", [name for name in metafunc.config.stash[BACKENDS] if name != left_out]
        )


@pytest.fixture(scope="module", autouse=True)
def _spare_the_collector():
    """The peers and Numba keep millions of objects, which every full collection would walk again."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def device(backend):
    """Run the test once on each back end, as "cpu" or "cuda:0". The `backend` fixture names which."""
    with cuda_emulator.plugged_in() if backend == "emulated" else contextlib.nullcontext():
        yield "cpu" if backend == "cpu" else "cuda:0"


@pytest.fixture
def gpu(device):
    """As `device`, but only on the emulated or the real GPU."""
    return device


@pytest.fixture
def emulator(request):
    """Run the test on two emulated GPUs, and give the `Record` of its syncs, launches and allocations."""
    if "emulated" not in request.config.stash[BACKENDS]:
        pytest.skip("needs the emulated back end")
    with cuda_emulator.plugged_in(), cuda_emulator.Record() as record:
        yield record
