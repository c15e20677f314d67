"""Whole Parquet files: everything comes back as it went, or is refused and leaves the old file."""

import os

import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings

import gpuragged as gr
from tests.support import ragged_tensors

RT = gr.RaggedTensor


def described(x):
    """All that makes two tensors the same, with values as bytes."""
    if isinstance(x, gr.StructuredTensor):
        fields = [(name, described(field)) for name, field in x.flat_fields.items()]
        return len(x), [described(rows) for rows in x.row_partitions], fields
    if isinstance(x, gr.RowPartition):
        return x.dtype, x.uniform, x.splits.tolist()
    if isinstance(x, RT):
        return described(x.partition), described(x.values)
    return type(x), x.dtype, x.shape, x.tolist() if isinstance(x, gr.Text) else x.tobytes()


def assert_comes_back(x, folder):
    gr.write_parquet(x, folder / "x.parquet")
    assert described(gr.read_parquet(folder / "x.parquet")) == described(x)


@pytest.mark.parametrize(
    "dtype",
    [
        *"?bBhHiIqQefd",
        ml_dtypes.bfloat16,
        "S3",
        "M8[D]",
        *(f"{kind}8[{u}]" for kind in "mM" for u in ("s", "ns")),
    ],
    ids=str,
)
def test_every_dtype(dtype, tmp_path):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        values = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1], dtype)
    elif dtype.kind in "mM":
        values = np.array([-5, 0, "NaT", 20000], dtype)
    else:
        values = np.array(
            [b"a\0b", b"", b"\xff", b"c"] if dtype.kind == "S" else [-0.0, 0, np.nan, np.inf], dtype
        )
    for x in (values, values.reshape(2, 2), RT.from_row_lengths(values, [3, 0, 1])):
        assert_comes_back(x, tmp_path)


@settings(max_examples=50)
@given(ragged_tensors(ranks=(1, 2, 3), inners=((), (2,), (0,), (1, 3), (2, 0)), uniform=True))
def test_every_shape(tmp_path, x):
    for own in (x, x.with_row_splits_dtype("int32"), x.flat_values):
        assert_comes_back(own, tmp_path)
    assert_comes_back(x.with_flat_values(x.flat_values.astype(str)), tmp_path)
    records = gr.StructuredTensor.from_fields({"b": x.values, "a.é": x.values}, [None])
    assert_comes_back(records.partition_outer_dimension(x.partition), tmp_path)


def test_the_deepest_tensor(tmp_path):
    x = np.arange(2)
    for _ in range(31):
        x = RT.from_row_lengths(x, [len(x), 0])
    assert_comes_back(x, tmp_path)


def test_columns_devices_and_row_groups(tmp_path, device):
    path = tmp_path / "users.parquet"
    gr.write_parquet({"value": [1, 2], "tags": gr.constant([["a"], []]).to(device)}, path)
    assert pq.read_table(path).to_pylist() == [{"value": 1, "tags": ["a"]}, {"value": 2, "tags": []}]
    back = gr.read_parquet(path, ["tags", "value"], device)
    assert (back.field_names(), back.device) == (("tags", "value"), device)
    pq.write_table(pa.table({"a": [[1], [2], None]}), path, row_group_size=1)
    with pytest.raises(ValueError, match="row 2 holds a null, in field 'a'"):
        gr.read_parquet(path)
    assert gr.read_parquet(path, fill_null=[])["a"].to_list() == [[1], [2], []]
    with pytest.raises(ValueError, match="no column 'b'"):
        gr.read_parquet(path, ["b"])


def test_a_note_that_no_longer_fits_rounds_nothing(tmp_path):
    gr.write_parquet({"w": np.ones(1, ml_dtypes.bfloat16)}, path := tmp_path / "x.parquet")
    pq.write_table(pa.table({"w": [1 + 2**-20]}, pq.read_schema(path)), path)
    assert gr.read_parquet(path)["w"].tolist() == [1 + 2**-20]


@pytest.mark.parametrize(
    "data",
    [
        np.array([1j]),
        np.array([1], "M8[h]"),
        np.array([2**40], "M8[D]"),
        np.array([2**62], "M8[s]"),
        np.float32(1),
        {},
        {"a": [1], "b": [1, 2]},
        {"a": gr.StructuredTensor.from_fields({}, [2])},
    ],
    ids=range(8),
)
def test_a_refusal_leaves_the_old_file(data, tmp_path):
    gr.write_parquet([1, 2], path := tmp_path / "x.parquet")
    with pytest.raises((TypeError, ValueError)):
        gr.write_parquet(data, path)
    assert (os.listdir(tmp_path), gr.read_parquet(path).tolist()) == (["x.parquet"], [1, 2])


def test_an_interrupted_write_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupted(table, file, **options):
        file.write(b"PAR1")
        raise KeyboardInterrupt

    gr.write_parquet([1, 2], path := tmp_path / "x.parquet")
    monkeypatch.setattr(pq, "write_table", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gr.write_parquet([3], path)
    assert (os.listdir(tmp_path), gr.read_parquet(path).tolist()) == (["x.parquet"], [1, 2])


def test_replacing_keeps_permissions_and_links(tmp_path):
    gr.write_parquet([1], path := tmp_path / "x.parquet")
    path.chmod(0o600)
    (link := tmp_path / "link").symlink_to(path)
    gr.write_parquet([2], link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, gr.read_parquet(path).tolist()) == (
        True,
        0o600,
        [2],
    )


def test_bad_files_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="missing"):
        gr.read_parquet(tmp_path / "missing")
    with pytest.raises(FileNotFoundError, match="missing"):
        gr.write_parquet([1], tmp_path / "missing" / "x.parquet")
    gr.write_parquet(np.arange(1000), path := tmp_path / "x.parquet", compression="none")
    whole = path.read_bytes()
    for damaged in (whole[:-9], whole[:500] + b"\xff" + whole[501:]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"x\.parquet.*damaged"):
            gr.read_parquet(path)
