"""The host's reader takes any bytes, and gives either a sound graph or `BadGraph`."""

import json
from contextlib import suppress

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from resolvent.errors import BadGraph
from sandbox.audit import check_tensors, read_graph, tally
from sandbox.graph import Graph, Node, Ref, Stored, Trace, encode_graph
from sandbox.inside.interpreter import Program
from sandbox.messages import NodeShapes
from sandbox.operations import COSTS

WEIGHT = Stored("parameter", "float32", [2])
TENSORS = safetensors.numpy.save({"0": np.ones(2, np.float32)})


def graph_of(*nodes, stored=(WEIGHT,), **ending):
    trace = Trace(list(nodes), **{"scores": 1 + len(stored) + len(nodes), **ending})
    return Graph(list(stored), trace, trace)


SOUND = graph_of(Node("matmul.default", [Ref(0), Ref(2)]), Node("gelu.default", [Ref(3)], {"approximate": "tanh"}))

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.sampled_from(["ref", "named"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "slot", "name", "op"]), inner),
    max_leaves=6,
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def assert_sound_or_refused(content):
    with suppress(BadGraph):
        graph = read_graph(content)
        assert read_graph(encode_graph(graph)) == graph
        check_tensors(graph, TENSORS)


def test_a_sound_graph_is_read_back():
    assert read_graph(encode_graph(SOUND)) == SOUND
    check_tensors(SOUND, TENSORS)


@settings(max_examples=500)
@given(st.data())
def test_fuzzed_structure(data):
    document = json.loads(encode_graph(SOUND))
    holder, key = data.draw(st.sampled_from(list(places(document))))
    holder[key] = data.draw(JSON)
    assert_sound_or_refused(json.dumps(document).encode())


@settings(max_examples=500)
@given(st.integers(0, 500), st.integers(0, 4), st.binary(max_size=6))
def test_fuzzed_bytes(at, cut, insert):
    content = encode_graph(SOUND)
    assert_sound_or_refused(content[:at] + insert + content[at + cut :])
    with suppress(BadGraph):
        check_tensors(SOUND, TENSORS[: at % 80] + insert + TENSORS[at % 80 + cut :])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (encode_graph(graph_of(Node("from_file.default", ["x"]))), "not allowed"),
        (encode_graph(graph_of(Node("as_strided.default", [Ref(0), [9], [9]]))), "not allowed"),
        (encode_graph(graph_of(Node("neg.default", [Ref(3)]))), "does not exist yet"),
        (encode_graph(graph_of(scores=9)), "does not exist"),
        (encode_graph(graph_of(updates=[(2, 0)])), "not a buffer"),
        (encode_graph(graph_of(stored=[Stored("parameter", "int64", [2])])), "has the type"),
        (encode_graph(SOUND).replace(b'"tanh"', b'{"type":"named","name":"load"}'), "unknown argument"),
        (encode_graph(SOUND).replace(b'"tanh"', b'"/etc/passwd"'), "not in the graph format"),
        (b"[" * 100_000, "not in the graph format"),
    ],
    ids=range(9),
)
def test_a_forged_graph_is_refused(content, words):
    with pytest.raises(BadGraph, match=words):
        read_graph(content)


def test_tensors_must_be_the_declared_ones():
    with pytest.raises(BadGraph, match="not the ones"):
        check_tensors(SOUND, safetensors.numpy.save({"0": np.ones(50_000, np.float32)}))


def test_numbers_in_arguments_count_as_constants():
    nodes = [Node("add.Tensor", [Ref(0), number / 7]) for number in range(300)]
    graph = graph_of(*nodes, Node("roll.default", [Ref(0), [1] * 50]), Node("cat.default", [[Ref(4), Ref(3)] * 10]))
    shapes = [NodeShapes([[1]], [[1]])] * 302
    assert tally(graph, [shapes, shapes], 1).constants == 370


def test_every_allowed_operation_exists():
    assert not [name for name in COSTS if not hasattr(torch.ops.aten, name) and not hasattr(torch.ops.aten, f"{name}_")]


def run(graph, sizes=None):
    return Program(graph, graph.eval, sizes)([torch.ones(2)], torch.ones(4, 3, 2), None)[0]


def test_empty_runs_as_zeros():
    for _ in range(20):
        torch.full((64,), 7.0)
        assert not run(graph_of(Node("empty.memory_format", [[64]]))).any()


def test_a_result_may_not_outgrow_what_was_counted():
    with pytest.raises(ValueError, match="larger results"):
        run(SOUND, sizes=[11, 12])


def test_operands_cannot_be_swapped_by_naming_them():
    with pytest.raises(ValueError, match="by name"):
        run(graph_of(Node("matmul.default", [], {"other": Ref(2), "self": Ref(0)})))


def test_torchscript_builtins_do_not_run():
    with pytest.raises(ValueError, match="not a tensor operation"):
        run(graph_of(Node("mul.left_t", [[1], 2])))
