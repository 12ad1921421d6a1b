"""Showing that a refusal was needed, by running what it refused."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyrelab.errors import LimitError, OutOfRangeError
from vyrelab.forms import Shown
from vyrelab.fusion import codes
from vyrelab.fusion.arguments import NamedArrays
from vyrelab.fusion.grouping import Grouping
from vyrelab.fusion.groups import Group
from vyrelab.fusion.merged_group import MergedGroup
from vyrelab.fusion.rules import vyre_pair
from vyrelab.fusion.runner import starting_content
from vyrelab.fusion.scheduling import schedule_of
from vyrelab.fusion.verification import MOST_INTERPRETED, compared
from vyrelab.ir.dataflow import Edge
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.program import Program
from vyrelab.runtime.races import Race
from vyrelab.runtime.reference import Reference

BATCHES = 64  # past this many workgroups, neighbours run together


def _in_turn(workgroups: NDArray[Any]) -> list[NDArray[Any]]:
    return np.array_split(workgroups, min(BATCHES, len(workgroups)))


_ORDERS: dict[str, Callable[[int], list[NDArray[Any]]]] = {
    "last workgroup first": lambda count: _in_turn(np.arange(count)[::-1]),
    "first workgroup first": lambda count: _in_turn(np.arange(count)),
    "odd workgroups before even ones": lambda count: _in_turn(np.r_[1:count:2, 0:count:2]),
}


@dataclass(frozen=True, repr=False)
class Witness(Shown):
    """What happened when a pair ran in one dispatch, as `program`. For an edge that is only a cut, it is the conflict.

    If `found`, then under `order`, `value[index]` came out wrong.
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
        """Whether some element came out wrong."""
        return self.value is not None

    def __repr__(self) -> str:
        head = f"{self.producer} -> {self.consumer} in one dispatch: "
        if self.found:
            head += f"with the {self.order}, {self.value}{list(self.index or ())} is {self.actual}, not {self.expected}"
            head += f" ({self.wrong:,} wrong)"
        else:
            head += f"found no wrong element in {len(_ORDERS)} orders of the workgroups"
        return head + (f"\n  {self.race}" if self.race else "")


def find_witness(grouping: Grouping, edge: Edge, arguments: NamedArrays) -> Witness:
    graph, refusal = grouping.graph, grouping._refusals.get(edge)
    code = refusal.code if refusal else None
    conflict = refusal.nodes if isinstance(refusal, codes.Conflict) else None
    # What lies between two nodes in conflict, or between the ends of an edge that only it keeps apart, runs too.
    whole = conflict or (code == codes.DEPENDENCY_CYCLE and vyre_pair not in grouping._options.rules)
    nodes = grouping._refusals.between(conflict or edge[:2]) if whole else []
    whole = whole and not any(graph.nodes[position].loop for position in nodes)
    pair = Group(graph, nodes if whole else edge[:2])
    merged = MergedGroup(pair.nodes, pair.outputs)
    if (code == codes.NEEDS_GRID_SYNC or isinstance(pair._inner, MergedGroup)) and merged.merge.phase_count > 1:
        pair._inner = replace(merged, ordered=False)
    if math.prod(pair.grid) * math.prod(pair.program.workgroup_size) > MOST_INTERPRETED:
        raise LimitError(
            f"A witness runs on the interpreter, which takes at most {MOST_INTERPRETED:,} invocations.",
            "Plan the same function for smaller arrays: a race does not need large ones.",
        )
    right = _values_before(graph, pair.positions[-1] + 1, [*pair.inputs, *pair.outputs], arguments)
    start = {name: right[name] for name in pair.inputs}
    waiting = set() if whole else set(graph.nodes[edge.producer].outputs.values())
    for node in graph.nodes[edge.producer + 1 : edge.consumer]:  # what lies between the two has not run yet
        if code == codes.DEPENDENCY_CYCLE and waiting.intersection(node.inputs.values()):
            waiting.update(node.outputs.values())
    start |= {name: np.zeros_like(right[name]) for name in waiting.intersection(start)}

    about = pair.nodes[0].name, pair.nodes[-1].name, code, pair.program
    schedule, races = schedule_of(pair.inputs, [pair], pair.outputs, whole_arrays=False), list[Race]()
    race = None
    for description, order in _ORDERS.items():
        races.clear()
        try:  # a witness reads better with zeros than with poison
            run = Reference(on_race=races.append, order=order, poison=0).run(schedule, list(start.values()))
        except OutOfRangeError:
            return Witness(*about, race, description, "an index", (), "in range", "out of range", 1)
        race = next(iter(races), race)
        for name, result in zip(pair.outputs, run.kept, strict=True):
            found = compared(graph.flow.named[name], right[name], result, 1e-4, 1e-5)
            if found.wrong:
                return Witness(*about, race, description, name, found.index, found.expected, found.actual, found.wrong)
    return Witness(*about, race)


def _values_before(graph: ProgramGraph, end: int, wanted: list[str], arguments: NamedArrays) -> dict[str, NDArray[Any]]:
    """These values, flat, once the nodes before `end` have run one at a time."""
    given = {value.name: arguments.get(value.name, starting_content(value)) for value in graph.flow.unproduced}
    schedule = schedule_of(given, [Group(graph, [position]) for position in range(end)], wanted, whole_arrays=True)
    run = Reference(on_race=lambda _: None).run(schedule, [np.ravel(array) for array in given.values()])
    return dict(zip(wanted, run.kept, strict=True))
