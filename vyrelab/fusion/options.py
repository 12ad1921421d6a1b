"""Everything that a plan is made with."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from vyrelab.fusion.cost import CostModel
from vyrelab.fusion.groups import Group
from vyrelab.fusion.rules import RULE_SETS, Method, Rule
from vyrelab.ir.dataflow import GraphLoop
from vyrelab.ir.limits import Limits

Pair = tuple[int, int]


class Part(NamedTuple):
    """The nodes of one kernel of a partition, and those of others that it computes again."""

    members: tuple[int, ...]
    copies: tuple[int, ...] = ()

    @classmethod
    def of(cls, group: Group) -> "Part":
        return cls(group.positions, tuple(sorted(group._duplicated - group._members)))


Partition = tuple[Part, ...]


class Bound(NamedTuple):
    """The least time of any plan that obeys the rules and keeps these pairs apart."""

    ms: float
    forbid: tuple[Pair, ...]


@dataclass(frozen=True)
class PlanOptions:
    """The arguments of `plan_fusion`. `rules_name` is "custom" for a list.

    Any planner but the greedy one has run already, and left its `partition`.
    """

    rules_name: str
    rules: tuple[Rule, ...]
    method: Method
    cost: CostModel
    limits: Limits
    workgroup_size: int
    forbid: tuple[Pair, ...] = ()
    force: tuple[Pair, ...] = ()
    partition: Partition = ()
    planner: str = "greedy"
    bound: Bound | None = None
    starts: tuple[Pair, ...] | None = None  # what the greedy planner joins first, once it has chosen that

    def for_body(self, loop: GraphLoop) -> "PlanOptions":
        """The same for the body of a loop, less what names nodes. Its `until` takes one of each kernel's bindings."""
        limits = replace(self.limits, storage_buffers=max(1, self.limits.storage_buffers - bool(loop.until)))
        method = _method_of(self.rules) if self.method == "partition" else self.method
        return PlanOptions(self.rules_name, self.rules, method, self.cost, limits, self.workgroup_size)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "method" not in state and state["partition"] is None:  # a released pickle, which only implies its method
            state |= {"method": _method_of(state["rules"]), "partition": ()}
        elif "method" not in state:
            state |= {"method": "partition", "planner": "partition", "partition": tuple(map(Part, state["partition"]))}
        vars(self).update(state)


def _method_of(rules: tuple[Rule, ...]) -> Method:
    return next((each.method for each in RULE_SETS.values() if each.rules == rules), "greedy")
