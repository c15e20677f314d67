"""What takes a fresh interpreter to see: imports, the disk cache, threads and forks."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PRELUDE = """
import numpy as np, gpuragged as gr
def big():
    return gr.RaggedTensor.from_row_lengths(np.ones(2_000_000, "f"), np.full(500_000, 4))
def total(_=None):
    return float(gr.reduce_sum(big(), 1).sum())
"""


def run(code, **environment):
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent.parent), *sys.path]),
        **environment,
    }
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_importing_loads_no_compiler_device_or_peer():
    loaded = run("import sys, gpuragged, gpuragged.tf; print(*sys.modules)").split()
    assert not {"numba", "cupy", "pyarrow", "torch", "tensorflow", "awkward", "polars"} & set(loaded)


def test_a_later_process_finds_its_kernels_on_disk(tmp_path):
    code = "import gpuragged as gr; print(gr.softmax(gr.constant([[0.0, 0.0]])))"
    settings = {"GPURAGGED_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_DEBUG_CACHE": "1"}
    assert "data saved" in run(code, **settings)
    second = run(code, **settings)
    assert "data loaded" in second
    assert "data saved" not in second
    assert "[[0.5, 0.5]]" in second
    assert (tmp_path / "cache").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("trouble", ["is a file", "others can write"])
def test_without_a_private_cache_folder_kernels_compile_in_memory(tmp_path, trouble):
    folder = tmp_path / "cache"
    if trouble == "is a file":
        folder.touch()
    else:
        folder.mkdir()
        folder.chmod(0o777)
    assert "[3]" in run(
        "import gpuragged as gr; print(gr.reduce_sum([[1, 2]], 1))", GPURAGGED_CACHE_DIR=str(folder)
    )
    assert [path.name for path in tmp_path.rglob("*")] == ["cache"]


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_threads_and_forked_workers_after_a_parallel_kernel(layer):
    code = """
import multiprocessing, threading
from concurrent.futures import ThreadPoolExecutor
results = [total()]
with ThreadPoolExecutor(4) as pool:
    results += pool.map(total, range(16))
compiling = threading.Thread(target=lambda: gr.map_rows(lambda row: np.tan(row).prod(), big()))
compiling.start()
with multiprocessing.get_context("fork").Pool(2) as pool:
    results += pool.map(total, range(4))
    results += pool.map(float, pool.map(gr.reduce_mean, [big() * 2e6]))
compiling.join()
print(set(results), len(results))
"""
    assert run(PRELUDE + code, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="2") == "{2000000.0} 22\n"


def test_a_cpu_without_vector_masks():
    """The portable loads and stores, which AVX2 and Arm use."""
    code = """
lengths = np.random.default_rng(0).integers(0, 40, 9_000)
x = gr.RaggedTensor.from_row_lengths(np.arange(lengths.sum(), dtype="f") % 7, lengths)
rows = np.split(x.values, x.row_splits[1:-1])
assert np.array_equal(gr.cumsum(x, 1).values, np.concatenate([row.cumsum() for row in rows]))
from_the_end = np.concatenate([row[::-1].cumsum()[::-1] for row in rows])
assert np.array_equal(gr.cumsum(x, 1, reverse=True).values, from_the_end)
assert np.array_equal(gr.gather(x, np.arange(9_000)[::-1]).values, np.concatenate(rows[::-1]))
assert np.array_equal(x.to_tensor(-1), [np.pad(row, (0, 39 - len(row)), constant_values=-1) for row in rows])
from gpuragged.kernels_cpu.spans import HAS_MASKS
print(HAS_MASKS)
"""
    assert run(PRELUDE + code, NUMBA_CPU_NAME="generic") == "False\n"


def test_subpackages_and_the_version_load_on_first_use(tmp_path):
    (record := tmp_path / "gpuragged-9.9.dist-info").mkdir()
    (record / "METADATA").write_text("Name: gpuragged\nVersion: 9.9\n")
    code = f"""
import sys, gpuragged as gr
assert not {{"gpuragged.data", "gpuragged.tf", "ml_dtypes"}} & set(sys.modules)
sys.path.insert(0, {str(tmp_path)!r})
assert gr.__version__ == "9.9"
assert gr.constant([[1.5]], "bfloat16").dtype.name == "bfloat16"
assert gr.data.Dataset and gr.tf.ragged and gr.strings.split
assert "exp" in gr.__all__ and all(hasattr(gr, name) for name in gr.__all__)
"""
    run(code)
