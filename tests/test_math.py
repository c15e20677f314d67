"""The table of elementwise functions agrees with TensorFlow. Many entries share one kernel."""

import inspect
import pickle

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuragged as gr
from gpuragged.ops import math as table
from tests.support import assert_same, host

INTEGER_ONLY = ["bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"]
LOGICAL = ["logical_and", "logical_or", "logical_xor", "logical_not"]
ON_INTEGERS = """
    add subtract multiply divide floordiv floormod truncatediv truncatemod pow maximum minimum
    squared_difference negative abs sign square round equal not_equal less greater_equal relu relu6
""".split()  # noqa: SIM905
OWN_TESTS = ["add_n", "clip_by_value", "scalar_mul"]
ON_FLOATS = [name for name in table.__all__ if name not in (*INTEGER_ONLY, *LOGICAL, *OWN_TESTS)]


def in_tensorflow(name):
    tf = pytest.importorskip("tensorflow")
    return next(getattr(module, name) for module in (tf.math, tf.bitwise, tf.nn, tf) if hasattr(module, name))


def operand_count(name):
    parameters = inspect.signature(getattr(gr, name)).parameters
    return len([key for key in parameters if key not in ("name", "alpha", "beta", "approximate")])


def check_against_tensorflow(names, x, y, lengths, device, **tolerance):
    rows = gr.RowPartition.from_row_lengths(lengths).to(device)
    operands = [gr.RaggedTensor.from_row_partition(gr.to_device(side, device), rows) for side in (x, y)]
    results = gr.map_rows(
        lambda *sides: {name: getattr(gr, name)(*sides[: operand_count(name)]) for name in names}, *operands
    )
    tf = pytest.importorskip("tensorflow")
    for name, got in results.items():
        want = in_tensorflow(name)(*map(tf.constant, (x, y)[: operand_count(name)])).numpy()
        assert got.dtype == want.dtype, name
        np.testing.assert_allclose(host(got.flat_values), want, err_msg=name, **tolerance)


LENGTHS = st.lists(st.integers(0, 20), max_size=5)


@settings(max_examples=8)
@given(LENGTHS, st.integers(0, 99))
def test_floats_agree_with_tensorflow(device, lengths, seed):
    x, y = np.random.default_rng(seed).integers(-24, 25, (2, sum(lengths))).astype(np.float32) / 8
    names = [name for name in ON_FLOATS if name != "nextafter"]  # a GPU flushes what lies next to 0
    check_against_tensorflow(names, x, y, lengths, device, rtol=2e-5, atol=2e-6)


@settings(max_examples=8)
@given(LENGTHS, st.integers(0, 99))
def test_integers_agree_with_tensorflow(device, lengths, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(-50, 50, sum(lengths), np.int32), rng.integers(1, 6, sum(lengths), np.int32)
    check_against_tensorflow([*ON_INTEGERS, *INTEGER_ONLY], x, y, lengths, device, rtol=0)


def test_logic_agrees_with_tensorflow(device):
    x, y = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)
    check_against_tensorflow(LOGICAL, x, y, [3, 0, 1], device)


def test_extremes_neither_overflow_nor_turn_into_nan(device):
    x = gr.constant([[-np.inf, -200], [200, np.inf, np.nan]], np.float32).to(device)
    identity_above = [[0, 0], [200, np.inf, np.nan]]
    wanted = {
        gr.softplus: identity_above,
        gr.silu: identity_above,
        gr.gelu: identity_above,
        lambda row: gr.gelu(row, approximate=True): identity_above,
        gr.sigmoid: [[0, 0], [1, 1, np.nan]],
        gr.log_sigmoid: [[-np.inf, -200], [0, 0, np.nan]],
        gr.softsign: [[-1, -200 / 201], [200 / 201, 1, np.nan]],
        lambda row: gr.leaky_relu(row, 0.5): [[-np.inf, -100], [200, np.inf, np.nan]],
        lambda row: gr.multiply_no_nan(row, 0): [[0, 0], [0, 0, 0]],
        lambda row: gr.clip_by_value(row, 2, 1): [[2, 2], [2, 2, np.nan]],
        lambda row: gr.nextafter(np.float32(1), row): [[1 - 2**-24] * 2, [1 + 2**-23, 1 + 2**-23, np.nan]],
        lambda row: gr.cast(row, np.int8): [[-128, -128], [127, 127, 0]],
        lambda row: gr.saturate_cast(row, np.float16): [[-65504, -200], [200, 65504, np.nan]],
        lambda row: gr.saturate_cast(gr.cast(row, np.int16), np.uint8): [[0, 0], [200, 255, 0]],
        lambda row: gr.scalar_mul(2, row): [[-np.inf, -400], [400, np.inf, np.nan]],
    }
    assert_same(gr.map_rows(lambda row: [f(row) for f in wanted], x), list(wanted.values()), rtol=5e-8)


def test_an_integer_divisor_of_zero_gives_zero(device):
    functions = (gr.floordiv, gr.floormod, gr.truncatediv, gr.truncatemod)
    x = gr.constant([[7, -7]]).to(device)
    assert_same(gr.map_rows(lambda row: [f(row, 0) for f in functions], x), [[[0, 0]]] * 4)


def test_sixteen_bit_floats_keep_their_dtype(device):
    got = gr.softplus(gr.constant([[-3, 0.5]], ml_dtypes.bfloat16).to(device))
    assert got.dtype == ml_dtypes.bfloat16
    assert_same(got, np.logaddexp(0, [[-3, 0.5]]).astype(ml_dtypes.bfloat16))


def test_arrays_lists_and_numbers_give_arrays():
    assert gr.add(np.array([[1], [2]]), [10, 20]).tolist() == [[11, 21], [12, 22]]
    total = gr.add(1, 2)
    assert (type(total), total.shape, total.dtype, total) == (np.ndarray, (), np.int64, 3)


def test_a_list_takes_the_tensors_dtype_where_it_fits():
    x = gr.constant([[1, 2], [3]], np.uint8)
    assert ((x + [[1], [2]]).dtype, (x + [[1, 1], [2]]).to_list()) == (np.uint8, [[2, 3], [5]])  # noqa: RUF005
    assert (x + [[300], [2]]).to_list() == [[301, 302], [5]]  # noqa: RUF005
    with pytest.raises(ValueError, match="300 does not fit in uint8"):
        x + 300


def test_add_n_takes_any_number_of_terms():
    x = gr.constant([[1, 2], [3]])
    assert gr.add_n([x] * 15).to_list() == [[15, 30], [45]]
    with pytest.raises(ValueError, match="at least one tensor"):
        gr.add_n([])


def test_bitcast_agrees_with_tensorflow(device):
    tf = pytest.importorskip("tensorflow")
    values = np.arange(-3, 3, dtype=np.int16).reshape(3, 2)
    x = gr.RaggedTensor.from_row_lengths(values, [1, 0, 2]).to(device)
    for dtype in (np.uint8, np.uint16, np.int32):
        assert_same(gr.bitcast(x, dtype).flat_values, tf.bitcast(values, dtype))
    with pytest.raises(ValueError, match="must end in a dense axis of size 2"):
        gr.bitcast(gr.constant([[1, 2]], np.int16), np.int32)


@pytest.mark.parametrize("call", [gr.exp, lambda x: x + 1, lambda x: gr.cast(x, np.float32), gr.sigmoid])
def test_what_cannot_compute_is_refused(call):
    with pytest.raises(TypeError, match="cannot compute on complex128"):
        call(gr.constant([[1j], []]))
    with pytest.raises(TypeError, match="cannot compute on Text"):
        call(gr.constant([["a"], []]))


def test_text_has_equality():
    words = gr.constant([["a", "b"], ["a"]])
    assert (words == "a").to_list() == gr.equal("a", words).to_list() == [[True, False], [True]]


def test_the_table_lists_every_entry_and_each_pickles():
    entries = {
        name for name, f in vars(table).items() if inspect.isfunction(f) and f.__module__ == table.__name__
    }
    assert {name for name in entries if not name.startswith("_")} == set(table.__all__)
    assert all(pickle.loads(pickle.dumps(getattr(gr, name))) is getattr(gr, name) for name in table.__all__)
