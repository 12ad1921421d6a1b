"""Finding accesses whose outcome depends on the order in which invocations run."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyrelab.ir.syntax import Source

NOBODY, SEVERAL = -1, -2
_CONFLICTS = {"read": ("write", "atomic"), "write": ("read", "write", "atomic"), "atomic": ("read", "write")}


@dataclass(frozen=True)
class Race:
    """Two accesses to one element by different invocations, at least one changing it, that no barrier orders."""

    program: str
    buffer: str
    element: int
    first: str
    second: str
    within_workgroup: bool
    source: Source | None

    def __str__(self) -> str:
        who = "invocations of one workgroup" if self.within_workgroup else "workgroups"
        text = f"{self.program}: two {who} race on {self.buffer}[{self.element}] ({self.first}, then {self.second})"
        return text + (f" at {self.source}" if self.source else "")


class Actors(NamedTuple):
    """For each access: the invocation, its workgroup, and how many barriers that workgroup has passed."""

    invocation: NDArray[Any]
    workgroup: NDArray[Any]
    epoch: NDArray[Any]


class History:
    """Who last read, wrote or atomically changed each element of one buffer, during one dispatch."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._logs: dict[str, Actors] = {}

    def record(
        self, kind: str, elements: NDArray[Any], actors: Actors, matters: NDArray[np.bool_] | bool = True
    ) -> tuple[int, str, bool] | None:
        """Log accesses, and return the first conflict: its element, the earlier kind, and if in one workgroup.

        `matters` is false for a write that leaves the value as any order would.
        """
        conflict = None
        for earlier in _CONFLICTS[kind]:
            if conflict is None and (log := self._logs.get(earlier)):
                group = log.workgroup[elements]
                unordered = (log.epoch[elements] == actors.epoch) & (log.invocation[elements] != actors.invocation)
                racing = (group != NOBODY) & ((group != actors.workgroup) | unordered) & matters
                if racing.any():
                    at = int(racing.argmax())
                    conflict = int(elements[at]), earlier, bool(group[at] == actors.workgroup[at])
        if kind not in self._logs:
            self._logs[kind] = Actors(*(np.full(self._count, NOBODY, np.int32) for _ in Actors._fields))
        log = self._logs[kind]
        group = log.workgroup[elements]
        other_invocation = (log.epoch[elements] == actors.epoch) & (log.invocation[elements] != actors.invocation)
        _note(log.workgroup, elements, actors.workgroup, (group != NOBODY) & (group != actors.workgroup))
        _note(log.invocation, elements, actors.invocation, other_invocation)
        log.epoch[elements] = actors.epoch
        return conflict


def _note(log: NDArray[Any], elements: NDArray[Any], who: NDArray[Any], shared: NDArray[np.bool_]) -> None:
    log[elements] = who
    log[elements[shared | (log[elements] != who)]] = SEVERAL
