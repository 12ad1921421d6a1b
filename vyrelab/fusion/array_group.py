"""A group of array operations, which are lowered together with their intermediates in registers."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from vyrelab.codegen.description import described
from vyrelab.codegen.footprint import Footprint, operation, result_of
from vyrelab.codegen.launches import Launches, split
from vyrelab.codegen.lower import lower
from vyrelab.codegen.moments import with_moments
from vyrelab.codegen.placement import Obstacle
from vyrelab.fusion.codes import Rejection, past_workgroup_memory
from vyrelab.ir.dataflow import Node
from vyrelab.ir.limits import Limits
from vyrelab.ir.program import Kernel

_KINDS = {
    "map": "ElementwiseChain",
    "reduce": "Reduction",
    "matmul": "MatmulEpilogue",
    "scan": "Scan",
    "scatter": "Scatter",
}


@dataclass(eq=False)
class ArrayGroup:
    """Operations that have a footprint. `pinned` values are computed by another kernel too."""

    nodes: Sequence[Node]
    stored: Container[str]
    pinned: Container[str]
    footprint: Footprint

    @property
    def copies(self) -> list[tuple[str, str]]:
        """The value that a scatter's result must start as, and that result."""
        return [(node.updated or "", result_of(node))] if (node := self.footprint.scatter) else []

    @property
    def in_place(self) -> bool:
        return not self.footprint.reads_what_it_replaces

    @property
    def needs(self) -> Footprint:
        """Its `bytes`, `work` and `bindings`."""
        return self.footprint

    @property
    def kind(self) -> str:
        return _KINDS["scan" if self.footprint.scans and not self.footprint.rows else self.footprint.kind]

    @property
    def keeps_its_layout(self) -> bool:
        """Whether its nodes, whose numbers have become parameters, still allow what was planned for them."""
        found = Footprint.of(self.nodes, self.stored, self.footprint.threads)
        found = found if isinstance(found, Obstacle) else with_moments(found, self.nodes, self.stored)
        return not isinstance(found, Obstacle) and bool(found.moments) == bool(self.footprint.moments)

    @property
    def layout(self) -> str:
        return described(self.footprint)

    @property
    def dispatch_count(self) -> int:
        return self.footprint.dispatches if self.footprint.stored else 0

    @property
    def why_several_dispatches(self) -> str:
        if self.footprint.scans:
            return "each part of a running total needs the totals of the parts before it"
        if tile := self.footprint.tile:
            return f"{tile.splits} workgroups share each row of {tile.length:,}, and a dispatch combines their results"
        if self.footprint.scatter:
            return "the points that share a place must be found before any of them is stored"
        return f"{self.footprint.block.splits} workgroups share each block's depth, and a dispatch adds their results"

    def unbuildable(self, limits: Limits) -> Rejection | None:
        """Why a device with these limits cannot run the group: only for reductions in several types."""
        is_alone = self.footprint.reductions + len(self.footprint.scans) <= 1
        return None if is_alone else past_workgroup_memory(self.footprint.workgroup_bytes, limits)

    def passage(self, producer: Node, _consumer: Node, value: str) -> str:
        """How a value gets from one of its nodes to another."""
        if self.footprint.is_split and operation(producer).kind != "map":
            return f"Fused, but it takes {self.dispatch_count} dispatches: {self.why_several_dispatches}."
        if self.footprint.halo and value in self.footprint.halo.staged:
            return f"{value} stays in tiles, whose threads swap its edges through workgroup memory."
        return f"{value} passes in a register{', and is also stored' if value in self.stored else ''}."

    def kernel(self, name: str) -> Kernel:
        return lower(name, self.nodes, self.stored, self.footprint.threads, self.pinned, in_place=self.in_place)

    def launches(self, kernel: Kernel) -> Launches:
        """Only the indices of a fresh trace are taken as proved. A node from a file has a written program too."""
        return replace(split(kernel), proved=not any(node.written for node in self.nodes))
