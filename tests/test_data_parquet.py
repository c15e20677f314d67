"""Parquet in and out, here and on a dask cluster."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpuragged as gr
from gpuragged.data import Dataset, ParquetDataset, read_csv
from tests.data_helpers import outcomes, plain

RECORDS = [{"id": n, "word": "é" * n, "hits": list(range(n)), "at": {"x": n / 2}} for n in range(5)]


def saved(path, records, **options):
    pq.write_table(pa.Table.from_pylist(records), path, **options)
    return path


def test_columns_of_every_kind_stream_across_row_groups_and_files(tmp_path):
    saved(tmp_path / "a[1].parquet", RECORDS[:3], row_group_size=2)
    saved(tmp_path / "b.parquet", [dict(reversed(record.items())) for record in RECORDS[3:]])
    dataset = ParquetDataset(tmp_path)
    [batch] = dataset.batch(5)
    assert plain(dataset) == RECORDS
    assert [type(column) for column in batch.values()] == [
        np.ndarray,
        gr.Text,
        gr.RaggedTensor,
        gr.StructuredTensor,
    ]
    assert plain(ParquetDataset(tmp_path / "a[1].parquet", ["id"]).batch(5)) == [{"id": [0, 1, 2]}]


def test_a_null_at_any_depth_is_a_bad_record_unless_it_has_a_default(tmp_path):
    records = [
        {"id": 0, "hits": [1]},
        {"id": None, "hits": []},
        {"id": 2, "hits": [1, None]},
        {"id": 3, "hits": None},
    ]
    path = saved(tmp_path / "a.parquet", [*records, records[0]], row_group_size=3)
    dataset = ParquetDataset(path).ignore_errors()
    assert plain(dataset) == [records[0]] * 2
    assert (
        "row 1, column 'id'" in dataset.dropped.causes[0]
        and "row 3, column 'hits'" in dataset.dropped.causes[2]
    )
    filled = ParquetDataset(path, defaults={"id": -1, "hits": []}).ignore_errors()
    assert [record["id"] for record in filled] == [0, -1, 3, 0]


def test_a_damaged_or_different_file_is_named(tmp_path):
    good, other = saved(tmp_path / "good", [{"id": 1}]), saved(tmp_path / "other", [{"id": 1.5}])
    (tmp_path / "cut").write_bytes(good.read_bytes()[:-9])
    _, cut, different = outcomes(ParquetDataset([good, tmp_path / "cut", other]).ignore_errors())
    assert "cut: not a Parquet file" in str(cut) and "other, column 'id'" in str(different)


def test_what_is_written_reads_back(tmp_path, device):
    source = ParquetDataset(saved(tmp_path / "in.parquet", RECORDS))
    for name, dataset in {
        "blocks": source.prefetch_to_device(device),
        "rows": source.map(lambda row: row),
    }.items():
        [part] = dataset.write_parquet(tmp_path / name)
        assert pq.read_table(part).to_pylist() == plain(ParquetDataset(tmp_path / name)) == RECORDS


def test_a_failed_or_repeated_write_leaves_the_earlier_parts(tmp_path):
    Dataset.range(2).write_parquet(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        Dataset.range(3).write_parquet(tmp_path)
    with pytest.raises(ZeroDivisionError):
        Dataset.range(3).map(lambda n: 1 // int(2 - n)).write_parquet(tmp_path, overwrite=True)
    assert os.listdir(tmp_path) == ["part-00000.parquet"]
    assert plain(ParquetDataset(tmp_path)) == [{"value": 0}, {"value": 1}]
    ParquetDataset(tmp_path).take(1).write_parquet(tmp_path, overwrite=True)
    assert plain(ParquetDataset(tmp_path)) == [{"value": 0}]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.unique("id"), "unique cannot run on one file at a time, as it compares"),
        (lambda rows: rows.shuffle(2).map(dict), "shuffle cannot"),
        (lambda rows: rows.take(2), "take cannot"),
        (lambda rows: rows.batch(2, drop_remainder=True), "drop_remainder"),
        (lambda rows: Dataset.range(3), "range reads no files"),
    ],
)
def test_a_stage_that_needs_all_the_data_is_refused_on_a_cluster(tmp_path, change, message):
    dataset = change(ParquetDataset(saved(tmp_path / "in.parquet", [{"id": 1}])))
    with pytest.raises(ValueError, match=message):
        dataset.write_parquet(tmp_path / "out", client=object())
    assert not (tmp_path / "out").exists()


def test_a_cluster_that_loses_a_worker_midway_writes_each_row_once(tmp_path):
    distributed = pytest.importorskip("distributed")
    files = [tmp_path / f"{index}.csv" for index in range(4)]
    for index, path in enumerate(files):
        path.write_text("id\n" + "".join(f"{n}\n" for n in range(50 * index, 50 * index + 50)) + "bad\n")
    out, marker = tmp_path / "out", tmp_path / "ended"

    def work(batch):
        from gpuragged.data import writing

        writing._GROUP_BYTES = 1  # so that some rows are on disk when the worker ends
        if batch["id"][0] == 120 and not marker.exists():
            marker.write_text(str(len([path for path in out.rglob("*") if path.is_file()])))
            os._exit(1)
        return {"id": batch["id"], "worker": np.full(len(batch["id"]), os.getpid())}

    dataset = read_csv(files).ignore_errors().batch(10).map(work).unbatch()
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "local_directory": str(tmp_path / "dask"),
        **loopback,
    }
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**settings, scheduler_kwargs=http) as cluster,
        distributed.Client(cluster) as client,
    ):
        parts = dataset.write_parquet(out, client)
    table = pq.read_table(out)
    assert int(marker.read_text()) > 0 and sorted(map(str, out.iterdir())) == parts and len(parts) == 4
    assert table["id"].to_pylist() == list(range(200)) and dataset.dropped.count == 4
    assert os.getpid() not in table["worker"].to_pylist()
