"""The `gpuragged` command. Nothing here depends on how long anything takes."""

import dataclasses
import gzip
import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

import gpuragged as gr
from gpuragged.bench import contest, run, sources, timing
from gpuragged.bench.cases import CASES, FAMILIES
from gpuragged.bench.cli import main
from gpuragged.bench.inputs import Inputs
from gpuragged.bench.peers import PEERS, load_peer
from gpuragged.bench.peers.with_numpy import NumPy
from gpuragged.bench.rows import Rows

TINY = ("--shapes", "short", "--sizes", "40rows")


@pytest.fixture(autouse=True)
def _briefly(monkeypatch):
    monkeypatch.setattr(
        timing, "QUICK", timing.Effort(rounds=1, seconds=1, longest=60, pause=0, copy_bytes=4096)
    )
    monkeypatch.setattr(timing, "_MOST_CALLS", 1)


@pytest.fixture
def bench(tmp_path):
    def run_bench(*options, status=0, device="cpu", peers="numpy"):
        path = tmp_path / "run.json"
        common = ["--quick", "--json", str(path), "--device", device, "--peers", peers]
        assert main(["bench", *common, *map(str, options)]) == status
        return json.loads(path.read_text())

    return run_bench


def made_up(shape, size, item="float32"):
    return sources.made_up(*sources.parse_shape(shape), sources.parse_size(size), sources.parse_item(item))


def test_the_main_job_runs_on_the_standard_library(bench, capsys):
    figures = bench("--sizes", "5k", "--ops", "sum,gather")
    record = figures["results"][0]
    assert (record["shape"], record["dtype"], record["values"]) == ("stdlib", "uint8", 5000)
    assert record["bytes_read"] == 4 * 5000 + 8 * (record["rows"] + 1)
    assert record["bytes_written"] == 4 * record["rows"]
    assert record["ratio"] == record["peers"]["numpy"]["seconds"] / record["ours"]["seconds"]
    assert figures["machine"]["versions"]["numpy"] == np.__version__
    assert "Geometric mean" in capsys.readouterr().out


def test_the_headline_ops_are_right(bench):
    assert bench(*TINY)["summary"]["compared"] == len(FAMILIES["headline"]) == 13


def test_every_way_of_every_peer_is_right(tmp_path):
    """torch's recipes are the same on a GPU."""
    peers = [peer for name in PEERS["cpu"] if (peer := load_peer(name, "cpu"))]
    data = Inputs(made_up("short", "40rows"), "cpu", tmp_path)
    for case in CASES.values():
        inputs = data.of(case.inputs)
        checker = contest.Checker(case, inputs)
        with np.errstate(all="ignore"):
            for peer in peers:
                for name, method in peer.methods(case.name).items():
                    try:
                        result = method(*map(peer.convert, inputs))
                    except NotImplementedError:
                        continue
                    assert checker.fault(peer.plain(result)) is None, (peer, name)


def test_a_peer_has_no_method_that_no_case_calls():
    for peer in filter(None, (load_peer(name, "cpu") for name in PEERS["cpu"])):
        public = {name.partition("__")[0] for name in dir(peer) if name[0] != "_"}
        assert public - set(dir(contest.Peer("cpu"))) - set(CASES) <= {"xp"}


def test_tensorflow_does_not_pad_to_a_giant_row():
    pytest.importorskip("tensorflow")
    peer = load_peer("tensorflow", "cpu")
    with pytest.raises((MemoryError, contest.TooSlowError)):
        peer.sum(peer.convert(made_up("skewed", "20k")))


@pytest.mark.parametrize("item", ["float32", "float32x3", "int64"])
def test_numpys_loops_over_long_rows_are_right(item, tmp_path):
    data, peer = Inputs(made_up("long:400", "6rows", item), "cpu", tmp_path), NumPy("cpu")
    for name in (name for name in dir(peer) if name.endswith("__loop")):
        case = CASES[name.removesuffix("__loop")]
        inputs = data.of(case.inputs)
        result = getattr(peer, name)(*map(peer.convert, inputs))
        assert contest.Checker(case, inputs).fault(peer.plain(result)) is None, name


def test_the_gpu_path_runs_beside_cupy(bench, gpu):
    figures = bench(*TINY, "--ops", "sum,softmax,pad,gather,mask,concat", device=gpu, peers="cupy")
    assert figures["card"]
    for record in figures["results"]:
        assert record["ours"]["status"] == record["peers"]["cupy"]["status"] == "ok", record
        assert all("seconds" in way for way in record["peers"]["cupy"]["tried"].values()), record


def replace_ours(monkeypatch, name, ours):
    monkeypatch.setitem(CASES, name, dataclasses.replace(CASES[name], ours=ours))


@pytest.mark.parametrize(
    "ours",
    [
        lambda x: gr.reduce_sum(x, axis=1) * 1.01,
        lambda x: gr.reduce_sum(x, axis=1)[1:],
        lambda x: gr.reduce_sum(x, axis=1) * np.nan,
        lambda x: x.no_such_method(),
    ],
)
def test_a_wrong_result_of_ours_fails_the_run(ours, bench, monkeypatch, capsys):
    replace_ours(monkeypatch, "sum", ours)
    figures = bench(*TINY, "--ops", "sum,max", status=1)
    assert figures["summary"]["faults"] == ["sum on short float32 40rows"]
    assert figures["summary"]["compared"] == 1
    assert "OUR FAULT in sum" in capsys.readouterr().err


def test_one_wrong_value_among_many_rows_is_found(bench, monkeypatch):
    def nearly(x):
        result = x[:, 1:]
        result.values[12_345] += 1
        return result

    replace_ours(monkeypatch, "slice", nearly)
    bench("--shapes", "short", "--sizes", "100k", "--ops", "slice", status=1)


def test_each_timed_call_gets_a_fresh_partition():
    rows = made_up("short", "5rows")
    arguments = contest.ours.converted([rows, rows.holding(rows.values + 1)], "cpu")
    (x, y), (later, _) = arguments(), arguments()
    x.partition.plans["planned"] = True
    assert x.partition is y.partition
    assert not later.partition.plans


def test_peers_that_are_wrong_missing_or_too_large_are_shown_so(bench, monkeypatch, capsys):
    class Careless(NumPy):
        def methods(self, case):
            return {
                "max": {"max": self.min},
                "sum": {"sum": lambda x: self.allow_padding(10**9, 10**9, 1, item_bytes=4)},
            }.get(case, {})

    monkeypatch.setattr(run, "load_peer", lambda name, device: Careless(device) if name == "numpy" else None)
    records = bench(*TINY, "--ops", "max,sum,gather", peers="numpy,polars")["results"]
    assert [record["peers"]["numpy"]["status"] for record in records] == ["wrong", "out of memory", "n/a"]
    assert records[0]["peers"]["polars"] == {"status": "missing"}
    assert records[0]["fastest_peer"] == "numpy"
    assert "ratio" not in records[1]
    assert "numpy wrong, max on short" in capsys.readouterr().out


def test_a_method_that_would_take_too_long_is_not_run_in_full(bench, monkeypatch):
    monkeypatch.setattr(timing, "QUICK", timing.QUICK._replace(longest=0))
    (record,) = bench("--shapes", "short", "--sizes", "400k", "--ops", "gather")["results"]
    assert record["peers"]["numpy"]["status"] == "too slow"


@pytest.mark.parametrize(("shape", "mean"), [("short", 4), ("medium", 64), ("long", 2048), ("medium:9", 9)])
def test_shapes_have_their_size_and_mean(shape, mean):
    rows = made_up(shape, "2M", "int8x2")
    assert rows.values.shape == (10**6, 2) and rows.splits[-1] == 10**6
    assert rows.lengths.mean() == pytest.approx(mean, rel=0.1)


def test_skewed_rows_have_one_giant():
    assert np.sort(made_up("skewed", "10k").lengths)[-2:].tolist() == [pytest.approx(12, abs=6), 5000]


TABLE = {"id": [1, 2, 3, 4], "hits": [[3, None, 1], None, [], [7]], "name": ["é", None, "", "ab"]}


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "jsonl"])
@pytest.mark.parametrize(
    ("column", "rows"), [("hits", [[3, 1], [], [7]]), ("name", [[195, 169], [], [97, 98]])]
)
def test_columns_are_read_without_their_nulls(suffix, column, rows, tmp_path):
    path, table = tmp_path / f"table.{suffix}", pa.table(TABLE)
    if suffix == "jsonl":
        path.write_text("\n".join(map(json.dumps, table.to_pylist())))
    else:
        (parquet.write_table if suffix == "parquet" else feather.write_feather)(table, path)
    _, found = sources.read_file(path, column)
    assert [found[row].tolist() for row in range(len(found))] == rows


def test_a_text_file_is_its_lines(bench, tmp_path):
    (path := tmp_path / "notes.txt").write_bytes(b"one\r\n\nthree")
    (record,) = bench(path, "--ops", "gather")["results"]
    assert (record["rows"], record["values"], record["longest"]) == (3, 8, 5)


def test_real_rows_repeat_up_to_a_size():
    rows = sources.resized(Rows(np.arange(3), np.array([0, 2, 3])), sources.parse_size("7"), None)
    assert (rows.values.tolist(), rows.splits.tolist()) == ([0, 1, 2, 0, 1, 2, 0], [0, 2, 3, 5, 6, 7])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bench --ops summ", "no op or family 'summ'"),
        ("bench --shapes round", "--shapes: 'round'"),
        ("bench --sizes 0", "--sizes: '0'"),
        ("bench --dtypes float32x0", "--dtypes: 'float32x0'"),
        ("bench --peers pandas", "'pandas' is not a"),
        ("bench --device tpu", "device must be"),
        ("bench --fast", "--fast"),
        ("bench --column hits", "needs a FILE"),
        ("bench --json nowhere/run.json", "cannot write"),
        ("bench --plot run.doc", "must end in"),
        ("bench absent.parquet", "No such file"),
        ("bench broken.parquet", "cannot read broken.parquet"),
        ("bench packed.gz", "not UTF-8 text"),
        ("bench empty.txt", "holds no values"),
        ("bench table.parquet", "one of 'hits', 'name'"),
        ("bench table.parquet --column id", "no single column 'id'"),
        ("bench table.parquet --json table.parquet", "is the file to be read"),
        ("compare empty.txt empty.txt", "is not from"),
        ("", "required"),
    ],
)
def test_a_bad_option_or_file_gets_one_line(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    parquet.write_table(pa.table(TABLE), "table.parquet")
    (tmp_path / "broken.parquet").write_text("not Parquet")
    (tmp_path / "empty.txt").touch()
    (tmp_path / "packed.gz").write_bytes(gzip.compress(b"one"))
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("new", "status"),
    [({"seconds": 1.15}, 0), ({"seconds": 1.3}, 1), ({"seconds": 0.5}, 0), ({"status": "wrong"}, 1)],
)
def test_compare_fails_on_a_regression_beyond_the_spread(new, status, bench, tmp_path):
    figures = bench(*TINY, "--ops", "sum")
    for name, changes in [("old", {"seconds": 1, "spread": 0.1}), ("new", new)]:
        figures["results"][0]["ours"] |= changes
        (tmp_path / name).write_text(json.dumps(figures))
    assert main(["compare", str(tmp_path / "old"), str(tmp_path / "new")]) == status


def test_plot(bench, tmp_path):
    pytest.importorskip("matplotlib")
    bench("--shapes", "short,medium", "--sizes", "300,900", "--ops", "sum", "--plot", tmp_path / "run.svg")
    drawing = (tmp_path / "run.svg").read_text()
    assert all(label in drawing for label in ("speed-up", "mean row length", "values"))


def test_info_and_list(capsys):
    assert main(["info"]) == main(["bench", "--list"]) == 0
    text = capsys.readouterr().out
    assert all(word in text for word in ("threads:", "kernel cache:", "cuda:", f"numpy {np.__version__}"))
    assert all(name in text for name in (*FAMILIES, *CASES))
