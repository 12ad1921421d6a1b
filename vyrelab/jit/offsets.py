"""Graphs that differ only in where they read and write, as the turns of a loop with a break do, share one plan."""

from dataclasses import dataclass, field, replace

import numpy as np

from vyrelab.fusion.templates import FEW_VARIANTS
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import ArrayOp, Operand, operand_name
from vyrelab.ir.dataflow import Value
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.index import Index, axis
from vyrelab.ir.types import I32
from vyrelab.ir.walk import map_children

OFFSETS = "#offsets"


@dataclass
class Family:
    """The offsets of the first few graphs of one structure. `varying` are the positions at which any have differed."""

    variants: list[tuple[int, ...]] = field(default_factory=list)
    varying: set[int] = field(default_factory=set)

    def general(self, graph: ProgramGraph, offsets: tuple[int, ...]) -> ProgramGraph:
        """The graph to plan. Once there have been several, it reads the offsets that vary from a constant."""
        if offsets not in self.variants and len(self.variants) < FEW_VARIANTS:
            self.variants.append(offsets)
        self.varying |= {k for k, pair in enumerate(zip(offsets, self.variants[0], strict=True)) if pair[0] != pair[1]}
        return graph if offsets in self.variants else _reading_offsets(graph, self.varying)


def _reading_offsets(graph: ProgramGraph, varying: set[int]) -> ProgramGraph:
    nodes, starts, position = [], list[int](), 0
    for node in graph.nodes:
        if op := node.op:
            places = [each for each in (*op.operands, op.target) if each]
            moving = [k for k, each in enumerate(places) if position + k in varying and each.buffer]
            position += len(places)
            if moving:
                op = _with_picks(op, places, moving, len(starts), len(varying))
                node = replace(node, op=op, inputs={**node.inputs, OFFSETS: OFFSETS})
                starts += (places[k].index.low for k in moving)
        nodes.append(node)
    data = np.array(starts + [0] * (len(varying) - len(starts)), np.int32)
    values = *graph.values, Value(OFFSETS, I32, data.shape, "constant", data=data)
    return replace(graph, values=values, nodes=tuple(nodes)) if starts else graph


def _with_picks(op: ArrayOp, places: list[Operand], moving: list[int], first: int, count: int) -> ArrayOp:
    """`op` with an operand for where each `moving` place starts. These come first, as picks must."""
    names = {operand_name(k): operand_name(k + len(moving)) for k in range(len(op.operands))}

    def renamed(part: ir.Expr) -> ir.Expr:
        return ir.Var(names[part.name]) if isinstance(part, ir.Var) else map_children(part, renamed)

    moved = [Operand(OFFSETS, I32, count, Index((), first + k)) for k in range(len(moving))]
    for k, place in enumerate(places):
        index = place.index.substitute(**{name: axis(names[name], extent) for name, extent in place.picks.items()})
        if k in moving:
            index = index - index.low + axis(operand_name(moving.index(k)), place.count - (index.high - index.low))
        moved.append(replace(place, index=index))
    target, checks = moved.pop() if op.target else None, (map_children(check, renamed) for check in op.checks)
    return replace(op, operands=tuple(moved), body=renamed(op.body), target=target, checks=tuple(checks))
