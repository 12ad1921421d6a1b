"""The nodes and values of a trace while it is recorded, and the ProgramGraph that some of them become."""

from __future__ import annotations

import itertools
import math
import operator
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vyrelab.ir.array_op import ArrayOp
from vyrelab.ir.dataflow import GraphLoop, Lifetime, Node, Value
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.program import Kernel
from vyrelab.ir.syntax import Source
from vyrelab.ir.trees import Ref, leaves, map_leaves
from vyrelab.ir.types import DType
from vyrelab.wording import unused_name

Signature = tuple[DType, tuple[int, ...]]
serials = itertools.count()


@dataclass(eq=False, slots=True)
class DraftNode:
    """A node that has yet to get its final name. Only its results refer to it, so one that nothing needs is freed."""

    name: str
    action: ArrayOp | Kernel | GraphLoop
    inputs: Mapping[str, Draft]
    outputs: Mapping[str, Signature]
    source: Source | None
    serial: int = field(default_factory=serials.__next__)


@dataclass(eq=False, slots=True)
class Draft:
    """A value that has yet to get its final name: the output `name` of its `producer`, or else an input.

    Once its elements are known they are on the `host`, on a `device`, or both. A `constant` is part of the graph.
    """

    name: str
    dtype: DType
    shape: tuple[int, ...]
    producer: DraftNode | None = None
    host: Any = None
    device: Any = None
    constant: bool = False
    serial: int = field(default_factory=serials.__next__)

    @property
    def count(self) -> int:
        return math.prod(self.shape)


def needed_by(wanted: Iterable[Draft], since: int = -1) -> tuple[list[DraftNode], list[Draft]]:
    """The nodes recorded `since` a serial that compute these values, and the values that they start from, in order."""
    nodes, starts, pending = set[DraftNode](), set[Draft](), list(wanted)
    while pending:
        if (node := (draft := pending.pop()).producer) is None or node.serial < since:
            starts.add(draft)
        elif node not in nodes:
            nodes.add(node)
            pending += node.inputs.values()
    by_serial = operator.attrgetter("serial")
    return sorted(nodes, key=by_serial), sorted(starts, key=by_serial)


def graph_of(
    name: str,
    nodes: Sequence[DraftNode],
    starts: Sequence[Draft],
    result: Any,
    writes: Mapping[Draft, Draft],
    constants: bool = True,
) -> ProgramGraph:
    """The graph that computes `result`, whose leaves are drafts, and `writes`. Without `constants` they are inputs."""
    made: Collection[Draft] = [*(leaf for leaf in leaves(result) if isinstance(leaf, Draft)), *writes.values()]
    outputs = {_identity(draft) for draft in made}
    items = result.items() if isinstance(result, dict) else ()
    keys = {_identity(item): key for key, item in items if isinstance(item, Draft) and isinstance(key, str)}
    values: dict[Any, Value] = {}
    taken: set[str] = set()
    counts: dict[str, int] = {}

    def add(identity: Any, wanted: str, signature: Signature, lifetime: Lifetime, data: Any = None) -> str:
        given = wanted = keys.get(identity, wanted)
        if given in taken:  # there may be thousands of constants
            counts[wanted] = counts.get(wanted, 0) + 1
            given = unused_name(f"{wanted}_{counts[wanted]}", taken)
        taken.add(given)
        values[identity] = Value(given, *signature, lifetime, data=data)
        return given

    for draft in starts:
        data = draft.host if draft.constant and constants else None
        wanted = draft.producer.name if draft.producer else draft.name
        add(_identity(draft), wanted, (draft.dtype, draft.shape), "invocation" if data is None else "constant", data)
    finished = []
    for position, node in enumerate(nodes):
        own, results, action = f"{node.name}_{position}", {}, node.action
        for buffer, signature in node.outputs.items():
            lifetime: Lifetime = "output" if (node, buffer) in outputs else "invocation"
            results[buffer] = add(
                (node, buffer), f"{own}_{buffer}" if len(node.outputs) > 1 else own, signature, lifetime
            )
        inputs = {buffer: values[_identity(draft)].name for buffer, draft in node.inputs.items()}
        kernel, op, loop = (action if isinstance(action, kind) else None for kind in (Kernel, ArrayOp, GraphLoop))
        finished.append(Node(own, kernel, inputs, results, op, node.source, loop))  # type: ignore[arg-type]

    def name_of(draft: Draft) -> str:
        return values[_identity(draft)].name

    structure = map_leaves(result, lambda leaf, _: Ref(name_of(leaf)) if isinstance(leaf, Draft) else leaf)
    written = {name_of(argument): name_of(draft) for argument, draft in writes.items()}
    return ProgramGraph(tuple(values.values()), tuple(finished), re.sub("[<>]", "", name), structure, written)


def same_contents(a: Draft, b: Draft) -> bool:
    """Whether two values were computed in the same way from the same inputs."""
    pending, seen = [(a, b)], set()
    while pending:
        pair = left, right = pending.pop()
        if left is right or pair in seen:
            continue
        seen.add(pair)
        if not (left.producer and right.producer and isinstance(left.producer.action, ArrayOp)):
            return False
        if left.producer.action != right.producer.action:
            return False
        pending += zip(left.producer.inputs.values(), right.producer.inputs.values(), strict=True)
    return True


def _identity(draft: Draft) -> Any:
    return (draft.producer, draft.name) if draft.producer else draft
