import sys
from dataclasses import replace

import numpy as np
import pytest

from vyrelab.errors import InputError, InputTypeError, LimitError, UnknownNameError, VyrelabError
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import ArrayOp, Operand
from vyrelab.ir.check_types import MAX_DEPTH, check_program
from vyrelab.ir.dataflow import Node, Value
from vyrelab.ir.graph import ProgramGraph, check_graph
from vyrelab.ir.index import axis
from vyrelab.ir.program import Kernel, Program
from vyrelab.ir.trees import Ref
from vyrelab.ir.uniformity import analyze_uniformity
from vyrelab.ir.walk import rewrite_body

ONE, HALF, YES, ID = ir.u32(1), ir.lit("f32", 0.5), ir.lit("bool", True), ir.InvocationId(0)
A, OUT = ir.Buffer("a", "u32", 64, "read"), ir.Buffer("out", "u32", 64, "write")


def program(*body, buffers=(A, OUT)):
    return Program("p", (64, 1, 1), buffers, body)


def test_an_error_gives_the_path_the_text_and_the_line():
    bad = ir.Store("out", ID, ir.Binop("add", ONE, HALF), source=ir.Source("mine.py", 7, "out[i] = 1 + x"))
    with pytest.raises(InputTypeError) as caught:
        check_program(program(ir.Return(), ir.Return(), ir.If(YES, (bad,))))
    assert caught.value.cause.splitlines() == [
        "The right operand of add, like the left, must be u32, but is f32.",
        "  at body[2].then[0].value of program p: 1u + 0.5",
        "  from mine.py:7: out[i] = 1 + x",
    ]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ([ir.Block((ir.Let("x", ONE),)), ir.Assign("x", ONE)], "x is not in scope"),
        ([ir.If(YES, (ir.Let("x", ONE),), (ir.Let("y", ir.Var("x")),))], "x is not in scope"),
        ([ir.Loop("k", ONE, ir.Var("k"), ())], "k is not in scope"),
        ([ir.Let("x", ONE), ir.Assign("x", HALF)], "assigned to x must be u32"),
        ([ir.Store("a", ID, ONE)], "declared as read"),
        ([ir.Let("x", ir.Atomic("add", "a", ID, ONE))], "declared as read"),
        ([ir.AsyncLoad("out", "a", ONE, ONE, "t")], "declared as read"),
        ([ir.AllGather("nowhere", "out")], "no buffer 'nowhere'"),
        ([ir.Store("out", HALF, ONE)], "index into out"),
        ([ir.Store("out", ID, ONE, wide=True)], "must be u32x4"),
        ([ir.If(ONE, ())], "condition must be bool"),
        ([ir.Loop("k", ONE, HALF, ())], "bound must be u32"),
        ([ir.Barrier("device")], "cannot be device"),
        ([ir.Let("x", ir.LocalId(3))], "axis cannot be 3"),
        *(
            ([ir.Let("x", ir.Lit(dtype, value))], f"{dtype} cannot hold")
            for dtype, value in [("u32", -1), ("u32", 2**32), ("i32", 2**31), ("i32", 1.0), ("f32", 1e39), ("bool", 1)]
        ),
        ([ir.Block((ir.Section("s", (1, 1, 1), ()),))], "section is inside"),
        ([ir.Let("x", ONE), ir.Section("s", (1, 1, 1), ())], "only barriers"),
    ],
)
def test_faults_in_a_body(body, words):
    with pytest.raises(VyrelabError, match=f"(?i){words}"):
        check_program(program(*body))


@pytest.mark.parametrize(
    "change", [{"name": "out"}, {"dtype": "f128"}, {"access": "r"}, {"count": -1}, {"count": 2**40}]
)
def test_faults_in_a_declaration(change):
    with pytest.raises(VyrelabError, match=r"buffers\[0\]"):
        check_program(program(buffers=(replace(A, **change), OUT)))


def test_a_let_may_shadow_with_another_type_until_its_block_ends():
    inner = ir.Block((ir.Let("x", ir.Cast("f32", ir.Var("x"))), ir.Assign("x", HALF)))
    check_program(program(ir.Let("x", ONE), inner, ir.Store("out", ID, ir.Var("x"))))
    with pytest.raises(InputTypeError):
        check_program(program(ir.Let("x", ONE), *inner.body, ir.Store("out", ID, ir.Var("x"))))


def nested(depth, blocks):
    value = ID
    for _ in range(depth - blocks - 2):
        value = ir.Binop("xor", ONE, value)
    statement = ir.Store("out", ID, value)
    for _ in range(blocks):
        statement = ir.Loop("k", ONE, ONE, (statement,))
    return program(statement)


@pytest.mark.parametrize("blocks", [0, MAX_DEPTH - 2])
def test_every_pass_takes_the_deepest_program_allowed(blocks):
    assert sys.getrecursionlimit() >= 1000
    deepest = nested(MAX_DEPTH, blocks)
    assert Program.from_dict(deepest.to_dict()) == deepest
    assert rewrite_body(deepest.body, lambda part: part) == deepest.body
    assert len(str(deepest).splitlines()) - 3 == len(analyze_uniformity(deepest)) == blocks + 1
    with pytest.raises(LimitError, match="nested"):
        check_program(nested(MAX_DEPTH + 1, blocks))


def test_a_shared_expression_that_doubles_is_refused_without_being_unfolded(monkeypatch):
    monkeypatch.setattr("vyrelab.ir.check_types.MAX_PARTS", 1000)
    value = ID
    for _ in range(100):
        value = ir.Binop("add", value, value)
    with pytest.raises(LimitError, match="statements and expressions"):
        check_program(program(ir.Let("x", value)))


COPY = program(ir.Store("out", ID, ir.Load("a", ID)))
BUMP = program(ir.Store("a", ID, ONE), buffers=(replace(A, access="read_write"),))


def value(name, lifetime="invocation", shape=(64,), dtype="u32", **more):
    return Value(name, dtype, shape, lifetime, **more)


def node(name, inputs, outputs, kernel=COPY, grid=(1, 1, 1)):
    return Node(name, Kernel(kernel, grid), inputs, outputs)


X, Y, Z = value("x"), value("y"), value("z")
XY, YZ = node("xy", {"a": "x"}, {"out": "y"}), node("yz", {"a": "y"}, {"out": "z"})
OLD, NEW = value("x", "retained"), value("y", "retained", succeeds="x")


@pytest.mark.parametrize(
    ("values", "nodes", "words"),
    [
        ([X, X], [], "2 values are named 'x'"),
        ([X, Y, Z], [XY, replace(YZ, name="xy")], "2 nodes are named"),
        ([X, Y, Z], [YZ, XY], "read before 'xy'"),
        ([X, Y], [XY, replace(XY, name="again")], "produced again by 'again'"),
        ([X], [node("n", {"a": "x"}, {"a": "x"}, BUMP)], "read before 'n'"),
        ([X], [XY], "no value 'y'"),
        ([X, value("y", "constant")], [XY], "constant 'y' is written"),
        ([value("x", dtype="f32"), Y], [XY], r"is u32\[64\], but is bound to x: f32\[64\]"),
        ([value("x", shape=(8, 9)), Y], [XY], r"bound to x: u32\[8, 9\]"),
        ([Y], [node("n", {}, {"out": "y"})], "'a' is bound to no value"),
        ([X], [node("n", {"a": "x"}, {}, BUMP)], "written, but is not an output"),
        ([X, Y], [node("n", {"a": "x", "out": "x"}, {"out": "y"})], "write buffer 'out' is an input"),
        ([X, Y], [node("n", {"a": "x", "b": "x"}, {"out": "y"})], "no buffer 'b'"),
        ([X, Y], [node("n", {"a": "x"}, {"out": "y"}, grid=(-1, 1, 1))], "grid cannot be"),
        ([X, Y], [node("n", {"a": "x"}, {"out": "y"}, grid=(2**26, 1, 1))], "too large"),
        ([X, NEW], [XY], "not both retained"),
        ([OLD, NEW], [], "no node makes"),
        ([OLD, replace(NEW, shape=(8, 8))], [XY], "cannot succeed"),
        ([OLD, NEW, replace(NEW, name="z")], [XY, node("n", {"a": "x"}, {"out": "z"})], "and so does 'y'"),
        ([value("x", shape=(10**6, 10**6))], [], "elements"),
        ([value("x", "forever")], [], "lifetime"),
        ([value("x", "constant", data=np.zeros(3, np.uint32))], [], "data of x"),
    ],
)
def test_faults_in_a_graph(values, nodes, words):
    with pytest.raises(VyrelabError, match=words):
        check_graph(ProgramGraph(tuple(values), tuple(nodes)))


def test_state_updated_in_place_and_unknown_shapes_are_well_formed():
    graph = ProgramGraph(
        (OLD, NEW, value("z", "output", shape=(None, 3))), (node("n", {"a": "x"}, {"a": "y"}, BUMP), YZ)
    )
    check_graph(graph)
    with pytest.raises(UnknownNameError):
        check_graph(replace(graph, result=(Ref("w"),)))


def test_an_array_operation_is_checked_without_building_its_program(monkeypatch):
    monkeypatch.setattr("vyrelab.codegen.lower.node_kernel", pytest.fail)

    def graph(**change):
        op = ArrayOp("copy", "map", (64,), "u32", (Operand("a", "u32", 64, axis("i", 64)),), ir.Var("a0"))
        return ProgramGraph((X, Y), (Node("n", None, {"a": "x"}, {"out": "y"}, replace(op, **change)),))

    check_graph(graph())
    with pytest.raises(InputTypeError, match="must be u32, but is f32"):
        check_graph(graph(body=HALF))
    with pytest.raises(InputTypeError, match="'a1' is not in scope"):
        check_graph(graph(body=ir.Var("a1")))
    with pytest.raises(InputError, match="leaves an operand of 64"):
        check_graph(graph(operands=(Operand("a", "u32", 64, axis("i", 64) + 1),)))
    with pytest.raises(InputError, match=r"result is u32\[1\]"):
        check_graph(graph(kind="reduce", axes=(0,)))
