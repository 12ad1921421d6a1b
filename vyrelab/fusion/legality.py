"""The six rules that vyre applies to one producer, consumer and value."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from vyrelab.codegen.lower import lower_alone
from vyrelab.codegen.tiles import THREADS
from vyrelab.errors import InputTypeError
from vyrelab.forms import Shown
from vyrelab.fusion import codes
from vyrelab.fusion.codes import Rejection
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import ArrayOp
from vyrelab.ir.dataflow import Node
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.walk import holds
from vyrelab.wording import first_few

Member = int | str


@dataclass(frozen=True)
class PairDecision(Shown):
    """What vyre's rules say of one producer, consumer and value. `code` is None when the pair is legal."""

    producer: str
    consumer: str
    value: str
    code: str | None
    reason: str
    fix: str

    @property
    def legal(self) -> bool:
        return self.code is None

    def __repr__(self) -> str:
        return f"<{self.producer} -> {self.consumer} through {self.value}: {self.code or 'legal'}>"


def analyze_fusion_pair(graph: ProgramGraph, producer: Member, consumer: Member, value: Member) -> PairDecision:
    """Whether vyre's rules let two nodes fuse over a value. Members are positions or names.

    >>> import numpy as np, vyrelab as vl
    >>> graph = vl.trace(lambda x: (y := np.exp(x)) + np.sqrt(y), np.ones(4, np.float32))
    >>> vl.analyze_fusion_pair(graph, "exp_0", "sqrt_1", "exp_0").code
    'MKL004_MULTIPLE_CONSUMERS'
    >>> vl.analyze_fusion_pair(graph, "sqrt_1", "add_2", "sqrt_1").legal
    True
    """
    require_graph(graph)
    given = producer, consumer, value
    tables: tuple[Any, ...] = (
        (graph.nodes, graph.flow.node_ids),
        (graph.nodes, graph.flow.node_ids),
        (graph.values, graph.flow.value_ids),
    )
    found = [position_of(member, *table) for member, table in zip(given, tables, strict=True)]
    a, b, name = (str(m) if k is None else table[0][k].name for m, k, table in zip(given, found, tables, strict=True))
    rejection: Rejection | None
    if None in found:
        rejection = Rejection(codes.UNKNOWN_MEMBER, f"The graph has no member {given[found.index(None)]!r}.")
    else:
        rejection = pair_rejection(
            graph, graph.nodes[graph.flow.node_ids[a]], graph.nodes[graph.flow.node_ids[b]], name
        )
    if rejection is None:
        return PairDecision(a, b, name, None, "None of vyre's rules objects.", "")
    return PairDecision(a, b, name, rejection.code, rejection.reason, rejection.fix)


def require_graph(graph: object) -> None:
    if not isinstance(graph, ProgramGraph):
        raise InputTypeError(
            f"Expected a ProgramGraph, got {type(graph).__name__}.",
            "Make one with vl.trace(fn, *arrays) or vl.GraphBuilder.",
        )


def position_of(member: Any, members: Sequence[Any], names: Mapping[str, int]) -> int | None:
    member = getattr(member, "name", member)
    if isinstance(member, str):
        return names.get(member)
    position = operator.index(member) if hasattr(member, "__index__") else -1
    return position if 0 <= position < len(members) else None


def pair_rejection(graph: ProgramGraph, producer: Node, consumer: Node, value: str) -> Rejection | None:
    if value not in producer.outputs.values():
        return Rejection(codes.NOT_PRODUCER_CONSUMER, f"{producer.name} does not produce {value}.")
    if value not in consumer.inputs.values():
        return Rejection(codes.NOT_PRODUCER_CONSUMER, f"{consumer.name} does not consume {value}.")
    if rejection := loop_rejection(producer, consumer) or must_be_stored(graph, value):
        return rejection
    if (sizes := (workgroup_size(producer), workgroup_size(consumer)))[0] != sizes[1]:
        reason = f"{producer.name} has workgroup size {sizes[0]}, and {consumer.name} has {sizes[1]}."
        return Rejection(codes.WORKGROUP_MISMATCH, reason)
    for node in (producer, consumer):
        if _lowers_to_barrier(node.op) if node.op else holds(node.program.body, ir.Barrier):
            holds_it = "combines its threads' results at" if node.op else "holds"
            return Rejection(codes.SYNCHRONIZATION_BOUNDARY, f"{node.name} {holds_it} a barrier.").addressed_to([node])
    return None


def loop_rejection(*nodes: Node) -> Rejection | None:
    for node in nodes:
        if node.loop:
            return Rejection(codes.LOOP_BOUNDARY, f"{node.name} is a loop.")
    return None


def must_be_stored(graph: ProgramGraph, value: str) -> Rejection | None:
    if (lifetime := graph.flow.named[value].lifetime) != "invocation":
        return Rejection(codes.LIFECYCLE_BOUNDARY, f"{value} has the lifetime {lifetime!r}.")
    if len(consumers := graph.flow.consumers[value]) > 1:
        names = first_few([graph.nodes[position].name for position in consumers[:7]], 6)
        return Rejection(codes.MULTIPLE_CONSUMERS, f"{value} has {len(consumers)} consumers: {names}.")
    return None


def workgroup_size(node: Node) -> ir.Extent:
    """The size by which a pair is judged. That of a traced node is not settled until it has a group."""
    return (THREADS, 1, 1) if node.op else node.program.workgroup_size


@lru_cache(maxsize=1024)
def _lowers_to_barrier(op: ArrayOp) -> bool:
    return op.kind != "map" and holds(lower_alone(op).program.body, ir.Barrier)
