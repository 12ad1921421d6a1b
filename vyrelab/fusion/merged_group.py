"""A group whose programs are merged: it holds a hand-written one, or operations that no one loop serves."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property

from vyrelab.codegen.launches import Launches, checked_split, dispatch_count, split
from vyrelab.codegen.placement import Obstacle
from vyrelab.errors import VyrelabError
from vyrelab.fusion import codes
from vyrelab.fusion.access import Sharing
from vyrelab.fusion.codes import Rejection, as_reason, past_workgroup_memory
from vyrelab.fusion.merge import Merge, pinned_size
from vyrelab.ir.dataflow import Node
from vyrelab.ir.limits import Limits
from vyrelab.ir.program import Kernel

MOST_PROGRAMS = 256
_PASSAGES = {
    Sharing.ELEMENT: "Each invocation touches only its own element, so there is no barrier",
    Sharing.INVOCATION: "No two invocations touch one element, so there is no barrier",
    Sharing.WORKGROUP: "The value stays inside each workgroup, so a workgroup barrier orders the two",
    Sharing.GRID: "Legal, but a grid barrier makes it two dispatches",
}


@dataclass(eq=False)
class MergedGroup:
    """Programs, one after another. If all were traced, `obstacle` is why they could not be lowered together.

    Without `ordered` the barriers between them are left out, which is wrong on purpose: a witness runs that.
    """

    nodes: Sequence[Node]
    stored: Container[str]
    obstacle: Obstacle | None = None
    ordered: bool = True

    kind = "Kernel"

    @cached_property
    def merge(self) -> Merge:
        return Merge(self.nodes, self.stored, self.ordered)

    @property
    def needs(self) -> Merge:
        """Its `bytes`, `work` and `bindings`."""
        return self.merge

    @property
    def copies(self) -> Sequence[tuple[str, str]]:
        return self.merge.copies

    @property
    def dispatch_count(self) -> int:
        if not self.merge.has_inner_grid_barrier:
            return self.merge.phase_count
        try:
            return dispatch_count("the group", split(self.kernel("group")).launches)
        except VyrelabError:  # a program that cannot run can still be planned
            return self.merge.phase_count + 1

    @property
    def why_several_dispatches(self) -> str:
        crossing = (hazard.facts for hazard in self.merge.hazards if hazard.sharing == Sharing.GRID)
        return next((f"a grid barrier is needed: {facts}" for facts in crossing), "its program holds a grid barrier")

    def unbuildable(self, limits: Limits) -> Rejection | None:
        """Why these programs cannot be one, if they cannot."""
        if self.obstacle and self.obstacle.kind == "size":
            return Rejection(codes.KERNEL_TOO_LARGE, as_reason(self.obstacle.facts))
        if len(self.nodes) > MOST_PROGRAMS:
            return Rejection(codes.KERNEL_TOO_LARGE, f"It would hold over {MOST_PROGRAMS} programs.")
        sizes = {size: node.name for node in self.nodes if (size := pinned_size(node))}
        if len(sizes) > 1:
            needs = " and ".join(f"{name} on {size}" for size, name in sizes.items())
            return Rejection(codes.WORKGROUP_MISMATCH, f"Both depend on their workgroup size: {needs}.")
        return past_workgroup_memory(self.merge.workgroup_bytes, limits)

    def passage(self, _producer: Node, consumer: Node, value: str) -> str:
        """How a value gets from one of its nodes to another."""
        readers = consumer.name, f"{consumer.name}_start"
        if not (hazards := [each for each in self.merge.hazards if each.value == value and each.consumer in readers]):
            return "A grid barrier that the group already needs stands between the two."
        worst = max(hazards, key=lambda hazard: hazard.sharing)
        return f"{_PASSAGES[worst.sharing]}: {worst.facts}."

    def kernel(self, name: str) -> Kernel:
        return self.merge.kernel(name)

    def launches(self, kernel: Kernel) -> Launches:
        # Each alone is enough, as merging keeps a barrier as uniform as it was.
        return checked_split(kernel, [node.program for node in self.nodes if node.op is None])
