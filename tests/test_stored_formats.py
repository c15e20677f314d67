"""Users keep Parquet files and pickles, so what tests/stored/ holds must open in every later release.

Never rewrite those files. For a change of format, add new ones beside them.
"""

import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pyarrow.parquet as pq
import pytest

import gpuragged as gr
from tests.test_parquet import described

STORED = Path(__file__).parent / "stored"


def sample():
    """One field for each thing that the formats note."""
    ragged = gr.RaggedTensor
    fields = {
        "ids": gr.constant([[1, 2], []]),
        "weights": gr.constant([[[1.5, -2]], []], ml_dtypes.bfloat16, 1, row_splits_dtype=np.int32),
        "pairs": ragged.from_uniform_row_length(gr.constant([["é"], [], ["a", ""], []]), 2),
        "padded": gr.Text([["a"], [""]]),
        "seen": np.array(["2020-01-02T03:04:05", "NaT"], "datetime64[s]"),
        "nothing": np.empty((2, 0), np.float32),
        "hits": gr.StructuredTensor.from_pyval([[], [{"on": True}]]),
    }
    return gr.StructuredTensor.from_fields(fields, [2])


def test_a_stored_pickle_opens():
    assert described(pickle.loads((STORED / "records-0.1.pickle").read_bytes())) == described(sample())


@pytest.mark.parametrize(("name", "data"), [("records", sample), ("tensor", lambda: sample()["weights"])])
def test_a_stored_parquet_file_opens_and_is_what_we_still_write(name, data, tmp_path):
    stored = STORED / f"{name}-0.1.parquet"
    assert described(gr.read_parquet(stored)) == described(data())
    gr.write_parquet(data(), tmp_path / "now.parquet")
    assert pq.read_schema(tmp_path / "now.parquet").equals(pq.read_schema(stored), check_metadata=True)
