"""A group that is one loop, and so runs the groups of its body once for each step."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vyrelab.ir.dataflow import Loop
from vyrelab.wording import counted, dispatches


@dataclass(eq=False)
class LoopGroup:
    """A loop, and the Groups of its body. If it may end early, the figures are those of all its steps."""

    loop: Loop
    groups: Sequence[Any]

    kind = "Loop"

    @property
    def needs(self) -> "LoopGroup":
        """Its `bytes` and `work`."""
        return self

    @cached_property
    def updated_in_place(self) -> frozenset[str]:
        """The state that a step only writes some elements of."""
        flow, found = self.loop.body.flow, set()
        for state, name in self.loop.state.items():
            while name in flow.producers and (old := flow.nodes[flow.producers[name]].updated):
                name = old
            found |= {state} & {name}
        return frozenset(found)

    @property
    def bytes(self) -> int:
        return self.loop.steps * sum(group._bytes(self.updated_in_place) for group in self.groups)

    @property
    def work(self) -> int:
        return self.loop.steps * sum(group.work for group in self.groups)

    @property
    def dispatch_count(self) -> int:
        return self.loop.steps * sum(group.dispatch_count for group in self.groups)

    @property
    def why_several_dispatches(self) -> str:
        steps, each = counted(self.loop.steps, "step"), dispatches(self.dispatch_count // self.loop.steps)
        return f"it is a loop of {'at most ' if self.loop.until else ''}{steps}, with {each} in each"
