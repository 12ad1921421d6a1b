"""Plans found by the structure of a graph, so that other numbers or other captured arrays need no planning."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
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
Numbers = Sequence[Any] | None
MakePlan = Callable[[ProgramGraph], Plan]


def forget(owner: object) -> None:
    """Drop all that is kept under keys that start with `owner`."""
    for each in PLANS, _FAMILIES:
        each.discard(lambda key: key[0] is owner)


def weight(graph: ProgramGraph) -> int:
    """What a graph counts for in a cache: 1, and 1 more for each 8 MiB of constants or 1,024 nodes."""
    return 1 + (sum(value.nbytes for value in graph.values if value.data is not None) >> 23) + (len(graph.nodes) >> 10)


class _Shared:
    """The plan of all graphs with one structure. It was made for the one with these `literals`."""

    def __init__(self, graph: ProgramGraph, literals: list[ir.Lit], planned: MakePlan) -> None:
        self.plan, self.literals, self._planned = planned(graph), literals, planned
        self._folded = runner_of(self.plan)  # each runner is the latest, whose constants are on the device
        self._reading: tuple[list[int], Runner] | None = None

    def runner(self, constants: dict[str, Any], literals: list[ir.Lit], may_vary: bool) -> Runner:
        """Literals stay in the kernels, where a driver can fold them, unless they differ or `may_vary`."""
        if not literals or (not may_vary and literals == self.literals):
            self._folded = runner = self._folded.with_constants(constants)
            return runner
        slots, reader = self._reading or (_firsts(_places(self.plan.graph)), None)
        if reader is None or literals != [literals[slot] for slot in slots]:
            slots = _firsts(zip(slots, literals, strict=True))
            graph = _reading_numbers(self.plan.graph, literals, slots)
            reader = runner_like(self.plan, graph) or runner_of(self._planned(graph))
        runner = reader.with_constants({**constants, NUMBERS: _bits(literals, slots)})
        self._reading = slots, runner
        return runner


PLANS: Cache[_Shared] = Cache("plans", 1024, "plans, or 8 MiB of constants", lambda shared: weight(shared.plan.graph))
_FAMILIES: Cache[Family] = Cache("structures", 1024)


class Runnable:
    """A graph, ready to run on the plan of its structure. `key` tells how it is `planned`.

    `numbers` are those that its function can read, or None if it may make up any.
    """

    def __init__(self, graph: ProgramGraph, key: tuple[Hashable, ...], planned: MakePlan, numbers: Numbers) -> None:
        self.graph, self._planned, self._numbers, self._literals = graph, planned, numbers, list[ir.Lit]()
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
        numbers = self._numbers  # a float is likely to be a setting, and an integer a size, unless it is a literal too
        may_vary = numbers is None or any(isinstance(each, float | np.floating) for each in numbers)
        may_vary = may_vary or not set(numbers or ()).isdisjoint(literal.value for literal in self._literals)
        return self.shared.runner(constants, self._literals, may_vary)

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


def _places(graph: ProgramGraph) -> Iterator[Hashable]:
    """Where in the user's code each literal comes from."""
    for node in graph.nodes:
        if node.op:
            yield from ((node.source, node.op.name, k) for k in range(len(outline(node.op).literals)))
        elif node.loop:
            yield from _places(node.loop.body)


def _firsts(keys: Iterable[Hashable]) -> list[int]:
    """For each key, the position of the first that is equal to it."""
    firsts: dict[Hashable, int] = {}
    return [firsts.setdefault(key, position) for position, key in enumerate(keys)]


def _bits(literals: list[ir.Lit], slots: list[int]) -> np.ndarray:
    return np.array([word for slot in dict.fromkeys(slots) for word in words_of(literals[slot])], np.uint32)


def _reading_numbers(graph: ProgramGraph, literals: list[ir.Lit], slots: list[int]) -> ProgramGraph:
    """The graph in which the literals are elements of one more constant.

    Those from one place that have always been equal share a slot, so that the turns of a loop stay alike.
    """
    bits = _bits(literals, slots)
    words = (Operand(NUMBERS, U32, bits.size, Index((), position)) for position in range(bits.size))
    by_slot = {slot: tuple(next(words) for _ in words_of(literals[slot])) for slot in dict.fromkeys(slots)}
    remaining, reading = map(by_slot.__getitem__, slots), cache(reading_literals)

    def changed(graph: ProgramGraph, numbers: Value) -> ProgramGraph:
        nodes = []
        for node in graph.nodes:
            inputs = {**node.inputs, NUMBERS: NUMBERS}
            if node.op and (own := outline(node.op).literals):
                op = reading(node.op, tuple(next(remaining) for _ in own))
                node = replace(node, op=op, inputs=inputs) if op.size else node
            elif node.loop:
                body = changed(node.loop.body, replace(numbers, lifetime="invocation", data=None))
                node = replace(node, loop=replace(node.loop, body=body), inputs=inputs)
            nodes.append(node)
        return replace(graph, values=(*graph.values, numbers), nodes=tuple(nodes))

    return changed(graph, Value(NUMBERS, U32, bits.shape, "constant", data=bits))
