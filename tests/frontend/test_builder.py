import numpy as np
import pytest

from vyrelab import lang as k
from vyrelab.errors import InputError, InputTypeError, UnknownNameError
from vyrelab.frontend.builder import GraphBuilder
from vyrelab.frontend.kernel.decorator import kernel
from vyrelab.ir.graph import ProgramGraph


@kernel
def accumulate(x: k.Read[k.f32], rate: k.f32, state: k.ReadWrite[k.f32], step: k.Write[k.f32]):
    i = k.invocation_id()
    step[i] = rate * x[i]
    state[i] += step[i]


@kernel
def copy(x: k.Read[k.f32], out: k.Write[k.f32]):
    out[k.invocation_id()] = x[k.invocation_id()]


def test_all_four_lifetimes_several_outputs_and_two_grids():
    builder = GraphBuilder()
    x, rate = builder.input("x", k.f32, (10, 20)), builder.constant("rate", "float32", ())
    old = builder.retained("old", "f32", 200)
    new = builder.retained("new", np.dtype("f4"), 200, succeeds=old)
    builder.temporary("step", float, 200)
    builder.add(accumulate, {"x": x, "rate": rate, "state": old}, {"state": new, "step": "step"})
    builder.add(copy.program(x=200, out=3), {"x": "step"}, {"out": builder.output("head", k.f32, 3)}, grid=1)
    graph = builder.build()
    assert str(graph).splitlines() == [
        "invocation x: f32[10, 20]",
        "constant rate: f32[]",
        "retained old: f32[200]",
        "retained new: f32[200] succeeds old, step: f32[200] = accumulate(x, rate, old) grid(4, 1, 1)",
        "output head: f32[3] = copy(step) grid(1, 1, 1)",
    ]
    assert graph.nodes[0].source.text.startswith("builder.add(accumulate")
    assert ProgramGraph.from_dict(graph.to_dict()) == graph


def test_a_kernel_used_twice_gets_two_names_and_one_program():
    builder = GraphBuilder()
    for name in "abc":
        builder.input(name, k.f32, 8)
    assert [builder.add(copy, {"x": a}, {"out": b}) for a, b in ("ab", "bc")] == ["copy", "copy_1"]
    first, second = builder.build().nodes
    assert first.program is second.program


def test_refusals_leave_the_builder_usable():
    builder = GraphBuilder()
    x, y = builder.input("x", k.f32, [None]), builder.output("y", k.f32, 8)
    for error, words, act in [
        (InputError, "already a value", lambda: builder.input("x", k.f32, 8)),
        (InputTypeError, "no type", lambda: builder.input("z", "float64", 8)),
        (InputTypeError, "size cannot be", lambda: builder.input("z", k.f32, 2.5)),
        (UnknownNameError, "no value 'z'", lambda: builder.add(copy, {"x": "z"}, {"out": y})),
        (UnknownNameError, "no parameter 'o'", lambda: builder.add(copy, {"x": x}, {"out": y, "o": y})),
        (InputTypeError, "got ndarray", lambda: builder.add(copy, {"x": np.ones(8)}, {"out": y})),
        (InputError, "out of kernel copy is bound to no value", lambda: builder.add(copy, {"x": x}, {})),
        (InputError, "needs the size of x", lambda: builder.add(copy, {"x": x}, {"out": y})),
        (InputError, "No node produces 'y'", builder.build),
    ]:
        with pytest.raises(error, match=words):
            act()
    builder.add(copy.program(8), {"x": x}, {"out": y})
    assert len(builder.build().nodes) == 1
    builder.add(copy.program(8), {"x": x}, {"out": y})
    with pytest.raises(InputError, match=r"produced again(.|\n)*test_builder.py"):
        builder.build()
