"""The values of a graph, and how its nodes are bound to them."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import get_args

import numpy as np

from vyrelab.errors import InputError, InputTypeError, LimitError, UnknownNameError, VyrelabError
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import ASSIGN, LAST, POSITION, RESULT, ArrayOp, Operand, operand_name
from vyrelab.ir.check_types import check_literal, check_nesting, check_program, is_extent, placed
from vyrelab.ir.dataflow import Dataflow, GraphLoop, Lifetime, Node, Value
from vyrelab.ir.effects import written_buffers
from vyrelab.ir.evaluate import PURE
from vyrelab.ir.index import CLAMPS, DIGIT, Index, Term
from vyrelab.ir.limits import MAX_ELEMENTS, MAX_GRAPH_NODES
from vyrelab.ir.operators import BINARY, INTEGER, REDUCERS
from vyrelab.ir.text import name_text
from vyrelab.ir.types import BOOL, DTYPES, DType
from vyrelab.ir.typing_rules import TypeMismatch, expect, expect_one_of, type_of
from vyrelab.ir.walk import walk

MAX_VALUES = 5 * MAX_GRAPH_NODES
MAX_AXES = 64  # as in NumPy
MAX_INVOCATIONS = 1 << 40
_LIFETIMES = get_args(Lifetime)
_SAMPLED_POINTS = 1 << 12


def check_dataflow(flow: Dataflow, results: Iterable[str]) -> None:
    """Raise unless the nodes can run in their order, each on values that fit it, and `results` are values."""
    check_member_counts(len(flow.nodes), len(flow.values))
    for what, members in (("values", flow.values), ("nodes", flow.nodes)):
        for name, count in Counter(member.name for member in members).items():
            if count > 1:
                raise InputError(f"{count} {what} are named {name!r}.", "Give each its own name.")
    for position, value in enumerate(flow.values):
        with _naming("values", position, value):
            check_value(value)
    checked: dict[int, set[str]] = {}  # by identity: many nodes often share one program
    for position, node in enumerate(flow.nodes):
        with _naming("nodes", position, node):
            _check_flow(flow, position, node)
            if node.op:
                _check_op(flow, node, node.op)
            if node.loop:
                _check_loop(flow, node, node.loop)
            if not node.written:
                continue
            if id(node.program) not in checked:
                check_program(node.program)
                checked[id(node.program)] = written_buffers(node.program.body)
            check_grid(node.grid, node.program.workgroup_size)
            if not node.op:
                _check_bindings(flow, node, checked[id(node.program)])
    _check_successions(flow)
    for name in results:
        _value_named(flow, name)


def check_member_counts(nodes: int, values: int) -> None:
    for what, count, limit in (("nodes", nodes, MAX_GRAPH_NODES), ("values", values, MAX_VALUES)):
        if count > limit:
            raise LimitError(f"The graph has {count:,} {what}, and the limit is {limit:,}.", "Split it into several.")


@contextmanager
def _naming(members: str, position: int, member: Node | Value) -> Iterator[None]:
    """Adds to an error which member of the graph it is about."""
    try:
        yield
    except (TypeMismatch, VyrelabError) as error:
        source = getattr(member, "source", None)
        place = f"\n  in {members}[{position}], {name_text(member.name)}" + (f", from {source}" if source else "")
        raise placed(error, place) from None


def check_value(value: Value) -> None:
    expect_one_of(value.dtype, DTYPES, "a value's type")
    if value.lifetime not in _LIFETIMES:
        raise InputError(f"A lifetime cannot be {value.lifetime!r}.", f"Use one of: {', '.join(_LIFETIMES)}.")
    _check_shape([extent for extent in value.shape or () if extent is not None])
    if value.data is not None:
        if value.lifetime != "constant":
            raise InputError(f"A value that is {value.lifetime} holds data.", "Make it a constant, or drop the data.")
        if (value.data.dtype, value.data.size) != (value.dtype.numpy, value.count):
            cause = f"The data of {value} is {value.data.dtype} of shape {value.data.shape}."
            raise InputError(cause, "Give data of the value's own type and shape.")


def check_grid(grid: ir.Extent, workgroup_size: ir.Extent) -> None:
    if not is_extent(grid, 0):
        raise InputError(f"A grid cannot be {grid}.", "Give three counts of workgroups, such as (16, 1, 1).")
    invocations = [count * size for count, size in zip(grid, workgroup_size, strict=True)]
    if max(invocations) >= 2**32 or math.prod(invocations) > MAX_INVOCATIONS:
        cause = f"The grid {grid} of workgroups of {workgroup_size} is too large."
        raise LimitError(cause, "Stay below 2**32 invocations along an axis, and 2**40 in all.")


def _check_shape(shape: list[int] | tuple[int, ...]) -> None:
    if len(shape) > MAX_AXES:
        raise LimitError(f"A shape has {len(shape)} axes, and the limit is {MAX_AXES}.", "Join some of them.")
    if any(extent < 0 for extent in shape):
        raise InputError(f"The shape {tuple(shape)} has a negative extent.", "Use counts, or None where unknown.")
    if math.prod(filter(None, shape)) > MAX_ELEMENTS:
        raise LimitError(f"The shape {tuple(shape)} has over {MAX_ELEMENTS:,} elements.", "Work on it in parts.")


def _value_named(flow: Dataflow, name: str) -> Value:
    if name not in flow.named:
        raise UnknownNameError(f"The graph has no value {name!r}.", "Declare it among the values.")
    return flow.named[name]


def _check_flow(flow: Dataflow, position: int, node: Node) -> None:
    for name, count in Counter(node.outputs.values()).items():
        if _value_named(flow, name).lifetime == "constant":
            raise InputError(f"The constant {name!r} is written.", "Write another value, or change its lifetime.")
        if count > 1 or flow.producers[name] != position:
            cause = f"The value {name!r} is produced again by {flow.nodes[flow.producers[name]].name!r}."
            raise InputError(cause, "Give each output its own value. A read_write buffer updates one into the next.")
    for name in node.inputs.values():
        _value_named(flow, name)
        if (producer := flow.producers.get(name, -1)) >= position:
            cause = f"The value {name!r} is read before {flow.nodes[producer].name!r} has produced it."
            raise InputError(cause, "Put each node after those that it reads from, and give its outputs new values.")


def _check_bindings(flow: Dataflow, node: Node, written: set[str]) -> None:
    buffers = node.program.declared
    for side, refused, bindings in (("an input", "write", node.inputs), ("an output", "read", node.outputs)):
        for name, value in bindings.items():
            if name not in buffers or buffers[name].access not in ir.BOUND:
                bindable = ", ".join(b.name for b in buffers.values() if b.access in ir.BOUND)
                raise UnknownNameError(f"The program has no buffer {name!r} to bind.", f"Bind these: {bindable}.")
            if buffers[name].access == refused:
                raise InputError(f"The {refused} buffer {name!r} is {side}.", "Move it, or declare it as read_write.")
            _check_fit(flow.named[value], f"buffer {name!r}", buffers[name].dtype, buffers[name].count)
    for name, buffer in buffers.items():
        if buffer.access in ir.BOUND and name not in node.outputs:
            if name in written or buffer.access == "write":
                raise InputError(f"The buffer {name!r} is written, but is not an output.", "Add it to the outputs.")
            if name not in node.inputs:
                raise InputError(f"The buffer {name!r} is bound to no value.", "Add it to the inputs.")


def _check_fit(value: Value, what: str, dtype: DType, count: int) -> None:
    if value.dtype != dtype or value.count not in (None, count):
        error = InputError if value.dtype == dtype else InputTypeError
        raise error(f"The {what} is {dtype}[{count}], but is bound to {value}.", "Make the types and sizes agree.")


def _check_successions(flow: Dataflow) -> None:
    successors: dict[str, str] = {}
    for position, value in enumerate(flow.values):
        if value.succeeds is None:
            continue
        with _naming("values", position, value):
            before = _value_named(flow, value.succeeds)
            claim = f"{value.name!r} succeeds {before.name!r}"
            if {value.lifetime, before.lifetime} != {"retained"}:
                raise InputError(f"{claim}, but they are not both retained.", "Make both of them retained.")
            if (value.dtype, value.shape) != (before.dtype, before.shape):
                raise InputTypeError(f"{value} cannot succeed {before}.", "Give them the same type and shape.")
            if flow.producers.get(value.name) not in flow.consumers[before.name]:
                cause = f"{claim}, but no node makes one from the other."
                raise InputError(cause, "Have its producer read the old one.")
            if successors.setdefault(before.name, value.name) != value.name:
                raise InputError(f"{claim}, and so does {successors[before.name]!r}.", "Keep one successor.")


def _check_loop(flow: Dataflow, node: Node, loop: GraphLoop) -> None:
    inner, results = loop.body.flow, [*loop.state.values(), *filter(None, [loop.until])]
    check_dataflow(inner, results)
    problems = {
        f"takes {loop.steps:,} steps": not 0 < loop.steps <= MAX_ELEMENTS,
        "does not bind just the inputs of its body": set(node.inputs) != {value.name for value in inner.unproduced},
        "does not give just its state": not set(node.outputs) == set(loop.state) <= set(node.inputs),
        "has a result that is no output of its own": len(set(results)) < len(results)
        or any(name not in inner.producers or inner.named[name].lifetime != "output" for name in results),
        "holds retained values": any(value.lifetime == "retained" for value in inner.values),
    }
    if problem := next((words for words, found in problems.items() if found), None):
        raise InputError(f"The loop {problem}.", "Trace it again.")
    outer = ((name, flow.named[value]) for name, value in (*node.inputs.items(), *node.outputs.items()))
    for name, value in (*outer, *((name, inner.named[result]) for name, result in loop.state.items())):
        _check_fit(value, f"input {name!r} of the body", inner.named[name].dtype, inner.named[name].count or 0)
    if loop.until:
        _check_fit(inner.named[loop.until], "condition", BOOL, 1)


def _check_op(flow: Dataflow, node: Node, op: ArrayOp) -> None:
    expect_one_of(op.kind, frozenset({"map", "reduce", "scan", "scatter"}), "the kind of an array operation")
    _check_shape(op.shape[:-1])
    _check_shape(op.shape[-1:])
    if len(set(op.axes) & set(range(len(op.shape)))) != len(op.axes) or (op.kind in ("map", "scatter") and op.axes):
        raise InputError(f"A {op.kind} of shape {op.shape} cannot have the axes {op.axes}.", "Trace it again.")
    types: dict[str, DType] = {}
    for position, operand in enumerate(op.operands):
        _check_operand(flow, node, op, operand, types)
        types[operand_name(position)] = operand.dtype
    if op.size > MAX_ELEMENTS and not op.is_product:  # a product's domain is never held in memory
        _check_shape(op.shape)
    dtype = _formula_type(op.body, types)
    for check in op.checks:
        if not isinstance(check, ir.Require):
            raise TypeMismatch(f"a check cannot be a {type(check).__name__}", "Trace it again.")
        expect(_formula_type(check.cond, types), BOOL, "a check")
    if (op.target.buffer if op.target else None) != (RESULT if op.kind == "scatter" else None):
        raise InputError(f"A scatter, and nothing else, has a target in the buffer {RESULT!r}.", "Trace it again.")
    if op.target:
        _check_operand(flow, node, op, op.target, types)
        expect(op.target.dtype, op.dtype, "the target of a scatter")
    if op.kind != "map" and not (op.target and op.reducer in (ASSIGN, LAST)):
        expect_one_of(op.reducer, REDUCERS, "a reducer")
        expect_one_of(dtype, BINARY[op.reducer].dtypes, f"an operand of {op.reducer}")
    if op.finish:
        dtype = _formula_type(op.finish, {operand_name(0): dtype})
    expect(dtype, op.dtype, f"the result of {name_text(op.name)}")
    if len(node.outputs) != 1:
        raise InputError(f"An array operation has one output, not {len(node.outputs)}.", "Trace it again.")
    _check_fit(flow.named[next(iter(node.outputs.values()))], "result", op.dtype, op.result_count)


def _formula_type(formula: ir.Expr, types: dict[str, DType]) -> DType:
    check_nesting([formula], "An array operation")
    for part in walk(formula):
        if not isinstance(part, (ir.Var, *PURE)):
            raise TypeMismatch(f"an array operation cannot hold a {type(part).__name__}", "Trace it again.")
        if isinstance(part, ir.Lit) and part.dtype in DTYPES:
            check_literal(part)
    return type_of(formula, types, {})


def _check_operand(flow: Dataflow, node: Node, op: ArrayOp, operand: Operand, earlier: dict[str, DType]) -> None:
    expect_one_of(operand.dtype, DTYPES, "the type of an operand")
    for term in _terms(operand.index):
        if (term.inner is None) == (term.name in (DIGIT, *CLAMPS)) or term.extent < 0 or term.divisor < 1:
            raise InputError(f"An index has the malformed term {term.name!r}.", "Trace it again.")
        if term.inner is None and term.name != POSITION and earlier.get(term.name) not in INTEGER:
            raise InputError(f"An index uses {term.name!r}, which is no earlier integer operand.", "Trace it again.")
        if term.inner is None and term.name == POSITION and term.extent < op.size:
            raise InputError(f"An index covers {term.extent} of {op.size} positions.", "Trace it again.")
    if operand.buffer is None:
        return
    if operand.buffer not in node.inputs:
        raise UnknownNameError(f"The operand {operand.buffer!r} is bound to no value.", "Add it to the inputs.")
    _check_fit(flow.named[node.inputs[operand.buffer]], f"operand {operand.buffer!r}", operand.dtype, operand.count)
    if op.size and operand.count and _strays(operand.index, op.size, operand.count):
        raise InputError(f"The index {operand.index} leaves an operand of {operand.count} elements.", "Trace it again.")


def _terms(index: Index) -> Iterator[Term]:
    for _, term in index.terms:
        yield term
        if term.inner:
            yield from _terms(term.inner)


def _strays(index: Index, size: int, count: int) -> bool:
    """Whether `index` leaves the `count` elements of its operand."""
    if index.low >= 0 and index.high < count:
        return False

    # `low` and `high` ignore that terms move together, so a doubt is settled by trying points along the domain.
    def along(term: Term) -> np.ndarray:
        extent = size if term.name == POSITION else term.extent
        return np.linspace(0, min(extent, 2**53) - 1, _SAMPLED_POINTS).round().astype(np.int64)

    with np.errstate(all="ignore"):
        found = np.asarray(index.evaluate(along))
    return bool(found.min() < 0 or found.max() >= count)
