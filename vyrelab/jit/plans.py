"""Plans found by the structure of a graph, so that other numbers or other captured arrays need no planning."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from vyrelab.fusion.plan import Plan, runner_like, runner_of
from vyrelab.fusion.runner import Runner, same_bits
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import Operand
from vyrelab.ir.dataflow import Value
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.index import Index
from vyrelab.ir.numbers import offsets, outline, reading_literals, without_offsets, words_of
from vyrelab.ir.types import U32
from vyrelab.jit.offsets import Family
from vyrelab.runtime.arrays import DeviceArray
from vyrelab.runtime.caches import Cache
from vyrelab.runtime.devices import Device, DeviceLike

NUMBERS = "#numbers"  # the value that holds the bits of the literals; no argument can have this name
Planner = Callable[[ProgramGraph], Plan]


def forget(owner: object) -> None:
    """Drop all that is kept under keys that start with `owner`."""
    for cache in PLANS, _FAMILIES:
        cache.discard(lambda key: key[0] is owner)


def weight(graph: ProgramGraph) -> int:
    """What a graph counts for in a cache: 1, and 1 more for each 8 MiB of constants or 1,024 nodes."""
    return 1 + (sum(value.nbytes for value in graph.values if value.data is not None) >> 23) + (len(graph.nodes) >> 10)


class _Shared:
    """The plan of all graphs with one structure. It was made for the one with these `literals`."""

    def __init__(self, graph: ProgramGraph, literals: list[ir.Lit], planned: Planner) -> None:
        self.plan, self.literals, self._planned = planned(graph), literals, planned
        self._latest: dict[bool, Runner] = {False: runner_of(self.plan)}  # whose constants are on the device

    def runner(self, constants: dict[str, Any], literals: list[ir.Lit], may_vary: bool) -> Runner:
        """Literals stay in the kernels, where a driver can fold them, unless they differ or `may_vary`."""
        if as_data := bool(literals) and (may_vary or literals != self.literals):
            constants = {**constants, NUMBERS: _bits(literals)}
        if as_data and as_data not in self._latest:
            graph = _reading_numbers(self.plan.graph, self.literals)
            self._latest[as_data] = runner_like(self.plan, graph) or runner_of(self._planned(graph))
        self._latest[as_data] = runner = self._latest[as_data].with_constants(constants)
        return runner


PLANS: Cache[_Shared] = Cache("plans", 1024, "plans, or 8 MiB of constants", lambda shared: weight(shared.plan.graph))
_FAMILIES: Cache[Family] = Cache("structures", 1024)


class Runnable:
    """A graph, ready to run on the plan of its structure. `key` tells how it is `planned`."""

    def __init__(self, graph: ProgramGraph, key: tuple[Hashable, ...], planned: Planner, may_vary: bool) -> None:
        self.graph, self._planned, self._may_vary, self._literals = graph, planned, may_vary, list[ir.Lit]()
        structure, places = _Structure(_structure(graph, self._literals)), _offsets(graph)
        self._general = _FAMILIES.get((*key, structure), Family).general(graph, places)
        if (general := self._general) is not graph:
            structure, places = _Structure(_structure(general, [])), _offsets(general)
        self.shared = PLANS.get((*key, structure, places), lambda: _Shared(general, self._literals, planned))
        self._names = {a.name: b.name for a, b in zip(general.values, self.shared.plan.graph.values, strict=True)}
        self._inputs = [self._names[value.name] for value in graph.inputs]
        self._outputs = [(value.name, self._names[value.name]) for value in graph.outputs]

    @cached_property
    def plan(self) -> Plan:
        """Its own plan, with its own names and numbers, whichever it runs on."""
        ours, theirs = self.graph, self.shared.plan.graph
        is_same = (self._literals, ours.values, ours.writes) == (self.shared.literals, theirs.values, theirs.writes)
        pairs = ((a.data, b.data) for a, b in zip(ours.values, theirs.values, strict=True) if a.data is not None)
        is_same = ours is theirs or (is_same and all(same_bits(*pair) for pair in pairs))
        return self.shared.plan if is_same else self._planned(ours)

    @cached_property
    def _runner(self) -> Runner:
        constants = {self._names[value.name]: value.data for value in self._general.values if value.data is not None}
        return self.shared.runner(constants, self._literals, self._may_vary)

    def run(self, inputs: Sequence[Any], which: DeviceLike, waits: bool) -> tuple[dict[str, DeviceArray], Device]:
        """The outputs by name, and where they are. If it `waits`, they are known to be sound."""
        results = self._runner.call(dict(zip(self._inputs, inputs, strict=True)), which, waits)
        return {own: results[its] for own, its in self._outputs}, results.device


class _Structure:
    """A long key, which is hashed only once."""

    def __init__(self, parts: Iterator[Hashable]) -> None:
        self._parts = tuple(parts)
        self._hash = hash(self._parts)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Structure) and other._parts == self._parts


def _structure(graph: ProgramGraph, literals: list[ir.Lit]) -> Iterator[Hashable]:
    """All that a plan depends on but names, offsets, the data of constants, and the `literals`, which this collects."""
    ids = {value.name: position for position, value in enumerate(graph.values)}
    yield from ((value.dtype, value.shape, value.lifetime) for value in graph.values)
    for node in graph.nodes:
        if node.op:
            op, own = outline(node.op)
            literals += own
            yield without_offsets(op)
        elif loop := node.loop:
            inner = loop.body.flow.value_ids
            yield from _structure(loop.body, literals)
            yield (
                _offsets(loop.body),
                loop.steps,
                inner.get(loop.until),
                *((inner[old], inner[new]) for old, new in loop.state.items()),
            )
        else:
            yield node.written, *node.inputs
        yield node.source, *map(ids.get, node.inputs.values())


def _offsets(graph: ProgramGraph) -> tuple[int, ...]:
    return tuple(offset for node in graph.nodes if node.op for offset in offsets(node.op))


def _bits(literals: list[ir.Lit]) -> np.ndarray:
    return np.array([word for literal in literals for word in words_of(literal)], np.uint32)


def _reading_numbers(graph: ProgramGraph, literals: list[ir.Lit]) -> ProgramGraph:
    """The graph in which the literals are the elements of one more constant."""
    bits = _bits(literals)
    words = (Operand(NUMBERS, U32, bits.size, Index((), position)) for position in range(bits.size))

    def changed(graph: ProgramGraph, numbers: Value) -> ProgramGraph:
        nodes = []
        for node in graph.nodes:
            inputs = {**node.inputs, NUMBERS: NUMBERS}
            if node.op and (own := outline(node.op).literals):
                op = reading_literals(node.op, [[next(words) for _ in words_of(literal)] for literal in own])
                node = replace(node, op=op, inputs=inputs) if op.size else node
            elif node.loop:
                body = changed(node.loop.body, replace(numbers, lifetime="invocation", data=None))
                node = replace(node, loop=replace(node.loop, body=body), inputs=inputs)
            nodes.append(node)
        return replace(graph, values=(*graph.values, numbers), nodes=tuple(nodes))

    return changed(graph, Value(NUMBERS, U32, bits.shape, "constant", data=bits))
