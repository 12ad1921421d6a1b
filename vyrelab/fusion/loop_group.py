"""A group that is one loop, and so runs the groups of its body once for each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from vyrelab.ir.dataflow import GraphLoop
from vyrelab.ir.graph import ProgramGraph
from vyrelab.wording import counted, dispatches


@dataclass(eq=False)
class LoopGroup:
    """A loop, and the Groups of its body. If it may end early, the figures are those of all its steps.

    `batched` is the same loop with several steps to a turn, which takes as many of them as it can.
    """

    loop: GraphLoop
    groups: Sequence[Any]
    batched: "LoopGroup | None" = None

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
    def together(self) -> int:
        """The steps in a turn of `batched`."""
        return len(self.batched.loop.body.nodes) // len(self.loop.body.nodes) if self.batched else 1

    @property
    def parts(self) -> list["LoopGroup"]:
        """The plain loops that it runs, one after the other."""
        if not self.batched:
            return [self]
        rest = replace(self.loop, steps=self.loop.steps % self.together)
        return [self.batched, LoopGroup(rest, self.groups)] if rest.steps else [self.batched]

    @property
    def bytes(self) -> int:
        return self._total(lambda group: group._bytes(self.updated_in_place))

    @property
    def work(self) -> int:
        return self._total(lambda group: group.work)

    @property
    def dispatch_count(self) -> int:
        return self._total(lambda group: group.dispatch_count)

    @property
    def why_several_dispatches(self) -> str:
        steps, first = counted(self.loop.steps, "step"), self.parts[0]
        each = dispatches(sum(group.dispatch_count for group in first.groups))
        share = f"for every {self.together}" if self.batched else "in each"
        return f"it is a loop of {'at most ' if self.loop.until else ''}{steps}, with {each} {share}"

    @property
    def layout(self) -> str | None:
        if not self.batched:
            return None
        tiled = max(self.batched.groups, key=len)
        return f"It takes {self.together} steps at a time, and any that are left over singly. {tiled.layout}"

    def _total(self, figure: Callable[[Any], int]) -> int:
        return sum(part.loop.steps * figure(group) for part in self.parts for group in part.groups)


def batched(loop: GraphLoop, together: int) -> GraphLoop:
    """The loop whose turn is several steps of one that has no `until`. It leaves out those that are left over."""
    body, values, nodes = loop.body, list(loop.body.flow.unproduced), []
    names = {value.name: value.name for value in values}
    for step in range(together):
        for node in body.nodes:
            (buffer, name), *_ = node.outputs.items()
            inputs = {buffer: names[value] for buffer, value in node.inputs.items()}
            names[name] = f"{name}#{step}"
            nodes.append(replace(node, name=f"{node.name}#{step}", inputs=inputs, outputs={buffer: names[name]}))
            value = replace(body.flow.named[name], name=names[name])
            values.append(value if step == together - 1 else replace(value, lifetime="invocation"))
        names |= {old: names[new] for old, new in loop.state.items()}
    graph = ProgramGraph(tuple(values), tuple(nodes), body.name)
    return GraphLoop(graph, loop.steps // together, {old: names[old] for old in loop.state})
