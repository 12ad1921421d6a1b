"""A group of array operations, which are lowered together with their intermediates in registers."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from vyrelab.codegen.footprint import Footprint, operation
from vyrelab.codegen.launches import Launches, split
from vyrelab.codegen.lower import lower
from vyrelab.fusion.codes import Rejection
from vyrelab.ir.dataflow import Node
from vyrelab.ir.limits import Limits
from vyrelab.ir.program import Kernel

_KINDS = {"map": "ElementwiseChain", "reduce": "Reduction", "matmul": "MatmulEpilogue", "scan": "Scan"}


@dataclass(eq=False)
class ArrayGroup:
    """Operations that have a footprint. `pinned` values are computed by another kernel too."""

    nodes: Sequence[Node]
    stored: Container[str]
    pinned: Container[str]
    footprint: Footprint

    copies = ()  # no operation updates a value in place

    @property
    def needs(self) -> Footprint:
        """Its `bytes`, `work` and `bindings`."""
        return self.footprint

    @property
    def kind(self) -> str:
        return _KINDS[self.footprint.kind]

    @property
    def dispatch_count(self) -> int:
        return self.footprint.dispatches if self.footprint.stored else 0

    @property
    def why_several_dispatches(self) -> str:
        if tile := self.footprint.tile:
            return f"{tile.splits} workgroups share each row of {tile.length:,}, and a dispatch combines their results"
        return "each chunk of a running total needs the totals of the chunks before it"

    def unbuildable(self, _limits: Limits) -> Rejection | None:
        """Why a device with these limits cannot run the group: never, as lowering keeps within every device's."""

    def passage(self, producer: Node, _consumer: Node, value: str) -> str:
        """How a value gets from one of its nodes to another."""
        if self.footprint.is_split and operation(producer).kind != "map":
            return f"Fused, but it takes {self.dispatch_count} dispatches: {self.why_several_dispatches}."
        return f"{value} passes in a register{', and is also stored' if value in self.stored else ''}."

    def kernel(self, name: str) -> Kernel:
        return lower(name, self.nodes, self.stored, self.footprint.threads, self.pinned)

    def launches(self, kernel: Kernel) -> Launches:
        return split(kernel)
