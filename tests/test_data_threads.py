"""Threads, buffers and devices: work happens where it should, and everything ends."""

import itertools
import signal
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import gpuragged as gr
from gpuragged import threads
from gpuragged.data import CsvDataset, Dataset, FunctionBuffer, ThreadPool
from gpuragged.dispatch import cuda_problem, device_of
from tests.data_helpers import outcomes, pipeline_threads, plain

PATIENCE = 30


@pytest.fixture(autouse=True)
def no_thread_is_left():
    yield
    assert pipeline_threads() == []


def busy(function=lambda n: n):
    pool = ThreadPool(2, "gpuragged-test")
    endless = Dataset.range(10).repeat().map(function, 2).prefetch(2)
    return endless.map(lambda n: n, 2).with_thread_pool(pool).prefetch_to_device("cpu")


def test_parallel_calls_overlap_and_stay_in_order():
    together = threading.Barrier(3, timeout=PATIENCE)
    assert plain(Dataset.range(9).map(lambda n: (together.wait(), n)[1], 3)) == list(range(9))


def test_leaving_a_loop_ends_the_threads_and_frees_the_buffers():
    made = []

    def make(_):
        made.append(weakref.ref(array := np.zeros(3)))
        return array

    for _ in busy(make):
        assert pipeline_threads()
        break
    assert sum(reference() is not None for reference in made) == 1  # the one that the loop was given


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt, SystemExit])
def test_an_error_ends_the_threads_while_its_traceback_lives(error):
    def fail(_):
        raise error

    with pytest.raises(error) as caught:
        for _ in busy(fail):
            pass
    assert caught.tb is not None and pipeline_threads() == []


def test_an_interrupted_iterator_does_not_pretend_to_have_ended():
    def interrupt(_):
        raise KeyboardInterrupt

    iterator = iter(busy(interrupt))
    with pytest.raises(KeyboardInterrupt):
        next(iterator)
    with pytest.raises(RuntimeError, match="interrupted"):
        next(iterator)


def test_closing_stops_a_search_that_would_never_end():
    with iter(Dataset.range(10**18).filter(lambda n: n == 0).prefetch(1).prefetch(1)) as iterator:
        assert next(iterator) == 0


def test_ctrl_c_and_exit_do_not_hang_on_a_stuck_function(tmp_path):
    (tmp_path / "a.csv").write_text("1,a\n2\n" * 1000)
    code = """if True:
        import threading
        from gpuragged.data import CsvDataset, Dataset, pool
        pool.PATIENCE_SECONDS = 0.3
        abandoned = iter(CsvDataset("a.csv", [0, ""]).ignore_errors().repeat().prefetch(10**6))
        next(abandoned)
        def stuck(n):
            print("stuck", flush=True)
            threading.Event().wait()
        try:
            list(Dataset.range(1).map(stuck, 2).prefetch(1))
        except KeyboardInterrupt:
            print("interrupted")
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    with subprocess.Popen([sys.executable, "-c", handler + code], cwd=tmp_path, **pipes) as child:
        try:
            assert child.stdout.readline() == "stuck\n"
            child.send_signal(signal.SIGINT)
            assert (child.communicate(timeout=PATIENCE)[0], child.returncode) == ("interrupted\n", 0)
        finally:
            child.kill()


def test_a_pool_runs_the_work_and_limits_the_kernels():
    seen = set()

    def note(*value):
        seen.add((threading.current_thread().name, threads.current.threads))
        return True

    dataset = Dataset.from_generator(lambda: filter(note, range(5))).filter(note).prefetch(1).map(note, 4)
    assert (
        len(plain(dataset.with_thread_pool(ThreadPool(1, "gpuragged-one", max_intra_op_parallelism=3)))) == 5
    )
    assert seen == {("gpuragged-one_0", 3)}


def test_pools_with_one_shared_name_are_one_pool():
    first, second = (ThreadPool(1, f"gpuragged-{name}", shared_name="both") for name in "ab")
    names = Dataset.range(2).map(lambda _: threading.get_ident())
    pairs = plain(Dataset.zip(names.with_thread_pool(first), names.with_thread_pool(second)))
    assert first is second and len(set(itertools.chain(*pairs))) == 1
    with pytest.raises(ValueError, match="another size"):
        ThreadPool(2, "other", shared_name="both")


def test_a_function_may_use_the_pool_that_it_runs_on():
    pool = ThreadPool(1, "gpuragged-nested")
    inner = Dataset.range(3).map(int, 2).with_thread_pool(pool)
    assert plain(Dataset.range(2).map(lambda n: n + sum(inner)).with_thread_pool(pool)) == [3, 4]


def test_four_threads_share_one_iterator():
    iterator, parts = iter(Dataset.range(2000).batch(7).unbatch()), [[] for _ in range(4)]
    workers = [threading.Thread(target=part.extend, args=(iterator,)) for part in parts]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert sorted(itertools.chain(*parts)) == list(range(2000))


def test_a_function_buffer_is_bounded_and_resets(device):
    calls, full = [], threading.Event()

    def produce():
        calls.append(threading.current_thread())
        if len(calls) == 3:
            full.set()
        return np.array([len(calls)])

    with FunctionBuffer(produce, 2, device) as buffer:
        first = buffer.get_next()
        assert full.wait(PATIENCE)
        buffer.reset()
        assert (plain(first), device_of(first), len(calls)) == ([1], device, 3)
        assert plain(buffer.get_next()) == [4]
    assert threading.current_thread() not in calls


def test_a_function_buffer_gives_errors_in_order_and_ends():
    cells = iter("1x3")
    first, error, last = outcomes(FunctionBuffer(lambda: int(next(cells)), 5))
    assert (first, type(error), last) == (1, ValueError, 3)


def test_prefetch_moves_values_splits_and_text(device, tmp_path):
    rows = [[[1.0], []], [], [[2.0, 3.0]]]
    nest = {
        "rows": gr.constant(rows),
        "word": ["a", "", "ü"],
        "grid": np.arange(6, dtype=">i4").reshape(2, 3).T,
    }
    dataset = Dataset.from_tensor_slices(nest).batch(2)
    iterator = iter(dataset.prefetch_to_device(device, 1))
    batches = list(iterator)
    assert iterator.device == device and plain(batches) == plain(dataset)
    places = {
        device_of(leaf) for batch in batches for leaf in (*batch.values(), batch["rows"].values.row_splits)
    }
    assert places == {device}
    assert plain(Dataset.range(5).prefetch_to_device(device).shard(2, 0).batch(2)) == [[0, 2], [4]]
    (tmp_path / "a.csv").write_text("1\nx\n2\n")
    assert plain(CsvDataset(tmp_path / "a.csv", [0]).prefetch_to_device(device).ignore_errors()) == [
        (1,),
        (2,),
    ]


def test_prefetch_to_a_gpu_that_is_not_there_raises():
    with pytest.raises(
        (RuntimeError, ValueError), match="cannot use device" if cuda_problem() else "no device"
    ):
        Dataset.range(1).prefetch_to_device("/gpu:99")


def test_a_function_buffer_runs_on_its_device(emulator):
    import cupy

    with FunctionBuffer(lambda: cupy.zeros(1), 1, "cuda:1") as buffer:
        assert device_of(buffer.get_next()) == "cuda:1"


def test_background_threads_work_on_the_consumers_device_and_stream(emulator):
    import cupy

    def place(_):
        return cupy.cuda.Device().id, cupy.cuda.get_current_stream().ptr

    with cupy.cuda.Device(1), cupy.cuda.Stream(non_blocking=True) as stream:
        assert plain(Dataset.range(1).map(place, 2).prefetch(1)) == [(1, stream.ptr)]


def test_copies_are_ordered_by_events(emulator, monkeypatch):
    """Streams here run as late as CUDA allows: a copy happens only once something has waited for it."""
    import cupy

    queued, freed_on, copy_now = [], [], cupy.ndarray.set
    lock = threading.RLock()

    def copy_later(target, pinned, stream):
        assert stream.is_non_blocking and consumer in freed_on
        queued.append([target, pinned])

    def record(event, stream):
        event.stream, event.copies = stream, list(queued)

    def finish(event):
        with lock:
            for copy in filter(None, event.copies):
                copy_now(*copy)
                copy.clear()

    def wait_event(stream, event):
        if event.stream == consumer:
            freed_on.append(consumer)
        else:
            finish(event)

    monkeypatch.setattr(cupy.ndarray, "set", copy_later)
    monkeypatch.setattr(cupy.cuda.Event, "record", record)
    monkeypatch.setattr(cupy.cuda.Event, "synchronize", finish)
    monkeypatch.setattr(cupy.cuda.Stream, "wait_event", wait_event)
    ahead = threading.Event()

    def batches():
        yield from np.arange(24).reshape(8, 3)
        ahead.set()

    with cupy.cuda.Stream() as consumer:
        iterator = iter(Dataset.from_generator(batches).prefetch_to_device("cuda:0", 8))
        found = [plain(next(iterator))]
        assert ahead.wait(PATIENCE)
        found += plain(list(iterator))
    assert found == np.arange(24).reshape(8, 3).tolist() and len(freed_on) == 8
