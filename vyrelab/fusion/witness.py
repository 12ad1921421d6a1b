"""Showing that a refusal was needed, by running what it refused."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from vyrelab.errors import LimitError, OutOfRangeError
from vyrelab.fusion import codes
from vyrelab.fusion.execution import Arguments, interpret_group, run_group
from vyrelab.fusion.groups import Group
from vyrelab.fusion.verification import MOST_INTERPRETED, compared
from vyrelab.ir.graph import Edge
from vyrelab.ir.program import Program
from vyrelab.render import shown_as
from vyrelab.runtime.races import Race

if TYPE_CHECKING:
    from vyrelab.fusion.plan import Plan

BATCHES = 64  # past this many workgroups, neighbours run together


def _in_turn(workgroups: NDArray[Any]) -> list[NDArray[Any]]:
    return np.array_split(workgroups, min(BATCHES, len(workgroups)))


_ORDERS: dict[str, Callable[[int], list[NDArray[Any]]]] = {
    "last workgroup first": lambda count: _in_turn(np.arange(count)[::-1]),
    "first workgroup first": lambda count: _in_turn(np.arange(count)),
    "odd workgroups before even ones": lambda count: _in_turn(np.r_[1:count:2, 0:count:2]),
}


@dataclass(frozen=True, repr=False)
class Witness:
    """`program` is the pair in one dispatch. If `found`, then under `order`, `value[index]` came out wrong.

    `race` is a conflict that the interpreter saw, which it can do even where these inputs hide the harm.
    """

    producer: str
    consumer: str
    code: str | None
    program: Program
    race: Race | None
    order: str | None = None
    value: str | None = None
    index: tuple[int, ...] | None = None
    expected: Any = None
    actual: Any = None
    wrong: int = 0

    @property
    def found(self) -> bool:
        return self.value is not None

    def __repr__(self) -> str:
        head = f"{self.producer} -> {self.consumer} in one dispatch: "
        if self.found:
            head += f"with the {self.order}, {self.value}{list(self.index or ())} is {self.actual}, not {self.expected}"
            head += f" ({self.wrong:,} wrong)"
        else:
            head += f"found no wrong element in {len(_ORDERS)} orders of the workgroups"
        return head + (f"\n  {self.race}" if self.race else "")

    _repr_mimebundle_ = shown_as("witness")


def find_witness(plan: Plan, edge: Edge, arguments: Arguments) -> Witness:
    graph, refusal = plan.graph, plan._refusals.get(edge)
    code = refusal.code if refusal else None
    pair = Group(graph, edge[:2])
    if (code == codes.NEEDS_GRID_SYNC or not pair._footprint) and pair._merge.phase_count > 1:
        pair = Group(graph, edge[:2], ordered=False)
    if math.prod(pair.grid) * math.prod(pair.program.workgroup_size) > MOST_INTERPRETED:
        raise LimitError(
            f"A witness runs on the interpreter, which takes at most {MOST_INTERPRETED:,} invocations.",
            "Plan the same function for smaller arrays: a race does not need large ones.",
        )
    right = plan._execution.host_memory(arguments)
    for position in range(edge.consumer + 1):
        run_group(Group(graph, [position]), right)
    start = {name: right[name] for name in pair.inputs}
    waiting = set(graph.nodes[edge.producer].outputs.values())
    for node in graph.nodes[edge.producer + 1 : edge.consumer]:  # what lies between the two has not run yet
        if code == codes.DEPENDENCY_CYCLE and waiting.intersection(node.inputs.values()):
            waiting.update(node.outputs.values())
    start |= {name: np.zeros_like(right[name]) for name in waiting.intersection(start)}

    about = graph.nodes[edge.producer].name, graph.nodes[edge.consumer].name, code, pair.program
    race = None
    for description, order in _ORDERS.items():
        memory = dict(start)
        try:
            race = next(iter(interpret_group(pair, memory, order)), race)
        except OutOfRangeError:
            return Witness(*about, race, description, "an index", (), "in range", "out of range", 1)
        for name in pair.outputs:
            found = compared(name, graph._values[name].shape, right[name], memory[name], 1e-4, 1e-5)
            if found.wrong:
                return Witness(*about, race, description, name, found.index, found.expected, found.actual, found.wrong)
    return Witness(*about, race)
