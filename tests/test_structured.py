"""StructuredTensor, against Python's dicts and lists and against TensorFlow."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuragged as gr
from gpuragged import StructuredTensor
from tests.support import as_lists, assert_same, ragged

EVENTS = [
    {"id": 7, "tag": "a", "mu": [{"pt": 1.5, "hits": [1, 2]}, {"pt": 2.5, "hits": []}], "at": {"x": 1}},
    {"id": 8, "tag": "", "mu": [], "at": {"x": 2}},
    {"id": 9, "tag": "né", "mu": [{"pt": 4.0, "hits": [3]}], "at": {"x": 3}},
]
NUMBERS = st.integers(-9, 9)
RECORD = st.fixed_dictionaries(
    {
        "n": NUMBERS,
        "xs": st.lists(NUMBERS, min_size=1, max_size=3),
        "sub": st.lists(st.fixed_dictionaries({"m": NUMBERS}), min_size=1, max_size=2),
    }
)
TABLES = st.lists(RECORD, min_size=1, max_size=4)
GROUPS = st.lists(st.lists(RECORD, max_size=3), min_size=1, max_size=4).filter(any)


@pytest.fixture
def events(device):
    return StructuredTensor.from_pyval(EVENTS).to(device)


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


def wide(fields, device):
    x = ragged([3, 0, 2, 4], device=device)
    return StructuredTensor.from_fields_and_rank({f"f{i}": x for i in range(fields)}, 2)


def test_fields_and_shapes(events, device):
    assert events.to_pyval() == EVENTS
    assert (events.rank, events.nrows(), events.device) == (1, 3, device)
    assert events.field_names() == ("id", "tag", "mu", "at")
    assert_same(events.field_value(("mu", "hits")), [[[1, 2], []], [], [[3]]])
    assert isinstance(events["tag"], gr.Text)
    assert events[0].shape == gr.DynamicRaggedShape.from_lengths([])
    assert events.shape == gr.DynamicRaggedShape.from_lengths([3])
    muons = events["mu"]
    assert muons.shape == gr.shape(muons) == gr.shape(muons["pt"])
    assert muons.shape == (3, None) and muons.shape.as_list() == [3, None]
    assert muons["pt"].partition is muons["hits"].partition is muons.row_partitions[0]
    assert StructuredTensor.from_shape(muons.shape).to_pyval() == [[{}, {}], [], [{}]]
    assert muons.with_shape_dtype(np.int32)["hits"].nested_row_splits[1].dtype == np.int32


def test_indexing(events):
    assert [event.to_pyval() for event in events] == EVENTS
    assert [row.to_pyval() for row in events["mu"]] == [event["mu"] for event in EVENTS]
    assert events[-1].to_pyval() == events[2, ...].to_pyval() == EVENTS[-1]
    assert events[2]["tag"] == events[2, "tag"] == "né"
    assert events[::-2].to_pyval() == EVENTS[::-2]
    assert events[events["id"] != 8].to_pyval() == EVENTS[::2]
    assert_same(events[0, "mu", 0, "hits"], [1, 2])
    assert_same(events[:, "mu", :1, "pt"], [[1.5], [], [4.0]])
    muons = events["mu"]
    assert muons[0, 1].to_pyval() == EVENTS[0]["mu"][1]
    assert muons[::2, -1].to_pyval() == [EVENTS[0]["mu"][1], EVENTS[2]["mu"][0]]
    assert muons[muons["pt"] > 2].to_pyval() == [EVENTS[0]["mu"][1:], [], EVENTS[2]["mu"]]
    assert events[None].to_pyval() == [EVENTS]
    with pytest.raises(IndexError, match="row 3"):
        events[3]
    with pytest.raises(KeyError, match="no field 'eta'"):
        events["mu", "eta"]


@given(GROUPS, st.data())
def test_moves_match_lists(device, groups, data):
    x = StructuredTensor.from_pyval(groups).to(device)
    picks = data.draw(st.lists(st.integers(0, len(groups) - 1), max_size=4))
    assert gr.gather(x, gr.to_device(np.array(picks, int), device)).to_pyval() == [groups[i] for i in picks]
    assert gr.boolean_mask(x, x["n"] > 0).to_pyval() == [[r for r in row if r["n"] > 0] for row in groups]
    assert gr.concat([x, x[1:]], 0).to_pyval() == groups + groups[1:]
    assert gr.concat([x, x[:, ::-1]], 1).to_pyval() == [row + row[::-1] for row in groups]
    assert gr.stack([x, x[:1]]).to_pyval() == [groups, groups[:1]]
    assert gr.merge_dims(x, 0, 1).to_pyval() == [record for row in groups for record in row]


@settings(max_examples=12)
@given(st.one_of(RECORD, TABLES, GROUPS))
def test_agrees_with_tensorflow(tf, device, pyval):
    ours, theirs = StructuredTensor.from_pyval(pyval), tf.experimental.StructuredTensor.from_pyval(pyval)
    ours = ours.to(device)
    assert ours.to_pyval() == theirs.to_pyval()
    assert (ours.rank, ours.shape.as_list()) == (theirs.rank, theirs.shape.as_list())
    assert_same(ours.field_value(("sub", "m")), theirs.field_value(("sub", "m")))
    updates = {"xs": None, ("sub", "m"): lambda m: m + 1}
    steps = [lambda x: x.with_updates(updates), lambda x: x.promote(("sub", "m"), "ms")]
    steps += [lambda x: x[0], lambda x: x[1:]] * (ours.rank > 0)
    steps += [lambda x: x.merge_dims(0, -1)] * (ours.rank > 1)
    steps += [lambda x: x.field_value("sub").merge_dims(-2, -1)] * (ours.rank > 0)
    for step in steps:
        assert step(ours).to_pyval() == step(theirs).to_pyval()


def test_promote_and_partition_agree_with_tensorflow(tf, device):
    pyval = [{"docs": [{"words": [{"ids": [1, 2]}, {"ids": [3]}]}, {"words": []}]}, {"docs": []}]
    ours = StructuredTensor.from_pyval(pyval).to(device)
    theirs = tf.experimental.StructuredTensor.from_pyval(pyval)
    for path in (("docs", "words"), ("docs", "words", "ids")):
        assert ours.promote(path, "new").to_pyval() == theirs.promote(path, "new").to_pyval()
    got = ours.partition_outer_dimension(gr.RowPartition.from_row_lengths([0, 2]).to(device))
    want = theirs.partition_outer_dimension(tf.experimental.RowPartition.from_row_lengths([0, 2]))
    assert got.to_pyval() == want.to_pyval()


def test_uniform_axes_keep_dense_fields_dense(device):
    grid = gr.to_device(np.arange(24).reshape(2, 3, 4), device)
    x = StructuredTensor.from_fields({"grid": grid, "name": [["a", "b", "c"]] * 2}, [2, None])
    assert x.shape == (2, 3) and type(x["grid"]) is type(grid) and x["name"].shape == (2, 3)
    assert_same(x[::-1, 1:]["grid"], grid[::-1, 1:])
    assert_same(x[:, 1]["grid"], grid[:, 1])
    assert StructuredTensor.from_fields({}, [2, 1]).to_pyval() == [[{}], [{}]]


def test_from_pyval_edges():
    assert StructuredTensor.from_pyval([]).shape == (0,)
    assert StructuredTensor.from_pyval([[], []]).shape == (2, None)
    spec = {"at": gr.TensorSpec([2], np.float32), "sub": {"ids": gr.RaggedTensorSpec([None], np.int8)}}
    for pyval in ([{"at": [1, 2], "sub": [{"ids": [1]}]}], []):
        x = StructuredTensor.from_pyval(pyval, spec)
        assert (x["at"].shape, x["at"].dtype, x["sub", "ids"].dtype) == ((len(pyval), 2), np.float32, np.int8)
    with pytest.raises(ValueError, match="field 'at'"):
        StructuredTensor.from_pyval([{"at": [1], "sub": []}], spec)
    endless = {}
    endless["again"] = endless
    with pytest.raises(ValueError, match="limit"):
        StructuredTensor.from_pyval(endless)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: StructuredTensor.from_fields({"a": [1, 2], "b": [1]}, [None]), "field 'b' has 1 rows"),
        (lambda: StructuredTensor.from_fields({"a": [1, 2]}, [3]), "field 'a'"),
        (lambda: StructuredTensor.from_fields({"a": [[1], [2, 3]]}, [2, 1]), "field 'a'.*row 1"),
        (lambda: StructuredTensor.from_fields_and_rank({"a": [1]}, 2), "field 'a' has rank 1"),
        (
            lambda: StructuredTensor.from_fields_and_rank({"a": [[1], [2, 3]], "b": [[1, 2], [3]]}, 2),
            "field 'b' have different rows: row 0",
        ),
        (lambda: StructuredTensor.from_fields({}, [None]), "nrows"),
        (lambda: StructuredTensor.from_pyval([{"a": 1}, {"a": 1, "b": 2}]), "field 'b'.*record 1"),
        (lambda: StructuredTensor.from_pyval([{"a": {"b": 1}}, {"a": {"b": [1]}}]), r"\('a', 'b'\)"),
        (lambda: StructuredTensor.from_pyval([{"a": 1}, {"a": None}]), "field 'a'"),
        (lambda: StructuredTensor.from_pyval(EVENTS).with_updates({"id": [1]}), "field 'id' has 1 rows"),
        (lambda: StructuredTensor.from_pyval(EVENTS).with_updates({"no": None}), "there is none"),
        (lambda: StructuredTensor.from_pyval(EVENTS).with_updates({"at": 1, ("at", "x"): 2}), "both"),
    ],
)
def test_fields_that_disagree_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize("axis", [0, 1])
def test_joining_pairs_fields_by_name(axis):
    x = StructuredTensor.from_pyval([[{"a": 1, "b": 2}]])
    joined = gr.concat([x, StructuredTensor.from_pyval([[{"b": 4, "a": 3.5}]])], axis)
    assert joined.merge_dims(0, 1).to_pyval() == [{"a": 1, "b": 2}, {"a": 3.5, "b": 4}]
    for other, message in (({"a": 1, "c": 2}, "field 'b'"), ({"a": [1], "b": 2}, "field 'a'")):
        with pytest.raises(ValueError, match=message):
            gr.concat([x, StructuredTensor.from_pyval([[other]])], axis)


def test_pickle_and_repr(events):
    for x in (events, events[0], events["mu"]):
        assert pickle.loads(pickle.dumps(x)).to_pyval() == x.to_pyval()
    assert "shape=(3, None)" in repr(events) and "'pt': <RaggedTensor [[1.5, 2.5], [], [4.0]]" in repr(events)


@pytest.mark.parametrize(
    "move",
    [
        lambda x, flags: gr.gather(x, [3, 0, 0]),
        lambda x, flags: gr.boolean_mask(x, flags),
        lambda x, flags: gr.boolean_mask(x, [True, False, True, True]),
        lambda x, flags: gr.concat([x, x], 0),
        lambda x, flags: gr.concat([x, x], 1),
        lambda x, flags: gr.stack([x, x]),
        lambda x, flags: x[1:3],
        lambda x, flags: x[:, 1::2],
    ],
)
def test_a_move_is_planned_once(emulator, move):
    def cost(fields):
        x = wide(fields, "cuda:0")
        flags = x["f0"] > 0
        before = emulator.syncs.total(), len(emulator.launches)
        move(x, flags)
        return emulator.syncs.total() - before[0], len(emulator.launches) - before[1]

    (syncs, launches), (more_syncs, more_launches) = cost(1), cost(10)
    assert more_syncs == syncs
    assert more_launches - launches <= 9  # each further field costs its copy, and nothing else


@pytest.mark.parametrize(
    "move", [lambda x: gr.gather(x, [3, 0]), lambda x: x[[True, False, True, True]], lambda x: x[1:3]]
)
def test_ragged_fields_that_share_rows_share_the_plan(emulator, move):
    def syncs(fields):
        x = StructuredTensor.from_fields_and_rank({f"f{i}": rows + i for i in range(fields)}, 1)
        before = emulator.syncs.total()
        return move(x), emulator.syncs.total() - before

    rows = ragged([3, 0, 2, 4], device="cuda:0")
    (_, few), (moved, many) = syncs(1), syncs(10)
    assert few == many and moved["f0"].partition is moved["f9"].partition
    assert_same(moved["f9"], move(rows + 9))


def test_records_gain_axes(events):
    assert gr.stack([events[2], events[0]]).to_pyval() == [EVENTS[2], EVENTS[0]]
    assert gr.RaggedTensor.from_row_lengths(events, [0, 3]).to_pyval() == [[], EVENTS]


def test_map_rows_takes_records(events):
    muons = events["mu"]
    assert_same(gr.map_rows(lambda mu: mu["pt"].sum(), muons), [4.0, 0.0, 4.0])
    assert_same(gr.map_rows(lambda event: event.field_value(("mu", "pt")).sum(), events), [4.0, 0.0, 4.0])
    assert_same(gr.map_rows(lambda event: event["id"] + event["at"]["x"], events), [8, 10, 12])
    scaled = [[10.5, 17.5], [], [36.0]]
    assert_same(gr.map_rows(lambda event: event["id"] * event["mu", "pt"], events), scaled)
    assert_same(gr.map_rows(lambda event, mu: event["id"] * mu["pt"], events, muons), scaled)
    for fn, message in (
        (lambda event: event["tag"], "field 'tag'"),
        (lambda event: event["mu"]["hits"], "field 'mu.hits'"),
        (lambda event: event["mu"], "whole records"),
    ):
        with pytest.raises(gr.TraceError, match=message):
            gr.map_rows(fn, events)
    other = events.with_updates({"jets": gr.constant([[1.0], [2.0], [3.0]]).to(events.device)})
    with pytest.raises(ValueError, match="field 'jets' have different rows"):
        gr.map_rows(lambda event: event["mu", "pt"].sum() + event["jets"].sum(), other)


def test_a_function_of_records_is_one_kernel_on_the_fields_it_touches(emulator):
    x = wide(300, "cuda:0")  # more fields than a kernel has arguments

    def energy(mu):
        return (mu["f0"] * np.cosh(mu["f1"])).sum()

    before = emulator.syncs.total(), len(emulator.launches)
    got = gr.map_rows(energy, x)
    assert (emulator.syncs.total() - before[0], len(emulator.launches) - before[1]) == (0, 1)
    assert_same(got, [energy(row).item() for row in x.to("cpu")], rtol=1e-5)
    assert as_lists(got)[1] == 0


def test_specs():
    spec = gr.TensorSpec([None, 3], "float32")
    assert spec == gr.TensorSpec((None, 3), np.float32, "named") != gr.TensorSpec([None, 3])
    assert pickle.loads(pickle.dumps(spec)) in {spec}
    assert spec.is_compatible_with(gr.TensorSpec(None)) and not spec.is_compatible_with(gr.TensorSpec([3]))
    x = gr.constant([[1], []])
    assert gr.RaggedTensorSpec([2, None]).is_compatible_with(x) and not gr.TensorSpec(
        None
    ).is_compatible_with(x)
    with pytest.raises(ValueError, match="at least 0"):
        gr.TensorSpec([-1])
