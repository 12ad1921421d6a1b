"""A set of nodes that run as one kernel."""

from __future__ import annotations

from collections.abc import Container, Iterable
from functools import cached_property

from vyrelab.codegen.footprint import Footprint, Obstacle, result_of
from vyrelab.codegen.launches import split
from vyrelab.codegen.lower import lower
from vyrelab.codegen.tiles import THREADS
from vyrelab.codegen.wgsl import Wgsl
from vyrelab.errors import VyrelabError
from vyrelab.fusion.access import Sharing
from vyrelab.fusion.merge import Merge
from vyrelab.ir import program as ir
from vyrelab.ir.graph import Kernel, Node, ProgramGraph
from vyrelab.ir.types import ELEMENT_BYTES
from vyrelab.ir.uniformity import check_runnable
from vyrelab.render import shown_as
from vyrelab.render.wording import counted, dispatches
from vyrelab.runtime.executable import Executable

_ARRAY_KINDS = {"reduce": "Reduction", "matmul": "MatmulEpilogue", "scan": "Scan"}


class _Stored:
    """The values of a group that something outside it needs."""

    def __init__(self, graph: ProgramGraph, members: frozenset[int]) -> None:
        self._graph, self._members = graph, members

    def __contains__(self, value: object) -> bool:
        graph, name = self._graph, str(value)
        return graph._values[name].lifetime != "invocation" or not self._members.issuperset(graph._consumers[name])


class Group:
    """Array operations are lowered together, with their intermediates in registers; anything else is merged.

    Rules and cost models see groups that may never be built, so everything here is worked out on first use.
    `bytes` and `work` are estimates of memory traffic and of instructions.
    """

    def __init__(
        self, graph: ProgramGraph, members: Iterable[int], threads: int = THREADS, ordered: bool = True
    ) -> None:
        self._graph, self._members, self._ordered = graph, frozenset(members), ordered
        self._threads = threads
        self._stored: Container[str] = _Stored(graph, self._members)
        self._duplicated: frozenset[int] = frozenset()  # computed both here and in another group
        self._analysed: Footprint | Obstacle | None = None

    def _joined_by(self, other: Group) -> Group:
        """If the smaller needs nothing from the larger, only its nodes are analysed, which keeps planning linear."""
        joined = Group(self._graph, self._members | other._members, self._threads)
        small, large = (self, other) if len(self) <= len(other) else (other, self)
        footprint, producers = large._footprint, self._graph._producers
        if footprint and small._footprint and (footprint.anchor or not small._footprint.anchor):
            needs_large = any(producers.get(value) in large._members for value in small._footprint.reads)
            joined._analysed = None if needs_large else footprint.preceded_by_all(small.nodes, joined._stored)
        return joined

    def _storing(self, stored: Iterable[str], duplicated: frozenset[int]) -> Group:
        group = Group(self._graph, self._members, self._threads)
        group._stored, group._duplicated = frozenset(stored), self._duplicated | duplicated
        return group

    def _recomputing(self, nodes: frozenset[int]) -> Group:
        group = self._storing(self.outputs, nodes)
        if self._footprint and not self._duplicated:
            earlier = [self._graph.nodes[position] for position in sorted(nodes)]
            group._analysed = self._footprint.preceded_by_all(earlier, group._stored)
        return group

    @cached_property
    def recomputed(self) -> tuple[Node, ...]:
        """Nodes of other groups that this one computes again, rather than read their results."""
        return tuple(self._graph.nodes[position] for position in sorted(self._duplicated - self._members))

    @cached_property
    def _computed(self) -> tuple[Node, ...]:
        return tuple(self._graph.nodes[position] for position in sorted(self._duplicated | self._members))

    @cached_property
    def positions(self) -> tuple[int, ...]:
        return tuple(sorted(self._members))

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(self._graph.nodes[position] for position in self.positions)

    @property
    def name(self) -> str:
        first, last = self.nodes[0].name, self.nodes[-1].name
        return first if len(self.nodes) == 1 else f"{first}..{last}"

    @property
    def kind(self) -> str:
        if self._footprint is None:
            return "Kernel"
        return _ARRAY_KINDS[self._footprint.anchor.kind] if self._footprint.anchor else "ElementwiseChain"

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The values that it reads from other groups, or from the caller."""
        needed = dict.fromkeys(value for node in self._computed for value in node.inputs.values())
        computed = self._members | self._duplicated
        return tuple(value for value in needed if self._graph._producers.get(value) not in computed)

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        """The values that it must store for others."""
        return tuple(value for node in self.nodes for value in node.outputs.values() if value in self._stored)

    @cached_property
    def bytes(self) -> int:
        return self._footprint.bytes if self._footprint else self._merge.elements_moved * ELEMENT_BYTES

    @cached_property
    def work(self) -> int:
        return (self._footprint or self._merge).work

    @cached_property
    def dispatch_count(self) -> int:
        if self._footprint:
            return self._footprint.dispatches if self._footprint.stored else 0
        if not self._merge.has_inner_grid_barrier:
            return self._merge.phase_count
        try:
            return len(split(self._kernel).launches)
        except VyrelabError:  # a program that cannot run can still be planned
            return self._merge.phase_count + 1

    @property
    def why_several_dispatches(self) -> str | None:
        """None for a group that takes one dispatch."""
        if self.dispatch_count <= 1:
            return None
        if self._footprint and self._footprint.tile:
            tile = self._footprint.tile
            return f"{tile.splits} workgroups share each row of {tile.length:,}, and a dispatch combines their results"
        if self._footprint:
            return "each chunk of a running total needs the totals of the chunks before it"
        crossing = (hazard.facts for hazard in self._merge.hazards if hazard.sharing == Sharing.GRID)
        return next((f"a grid barrier is needed: {facts}" for facts in crossing), "its program holds a grid barrier")

    @property
    def program(self) -> ir.Program:
        return self._kernel.program

    @property
    def grid(self) -> ir.Extent:
        return self._kernel.grid

    @property
    def wgsl(self) -> Wgsl:
        """Its shaders, one after another."""
        return Wgsl("\n".join(self._executable.wgsl))

    @property
    def _analysis(self) -> Footprint | Obstacle | None:
        if self._analysed is None and self._is_traced:
            self._analysed = Footprint.of(self._computed, self._stored, self._threads)
        return self._analysed

    @cached_property
    def _is_traced(self) -> bool:
        return self._analysed is not None or all(node.op for node in self.nodes)

    @cached_property
    def _footprint(self) -> Footprint | None:
        return analysis if self._ordered and isinstance(analysis := self._analysis, Footprint) else None

    @property
    def _obstacle(self) -> Obstacle | None:
        return analysis if isinstance(analysis := self._analysis, Obstacle) else None

    @cached_property
    def _merge(self) -> Merge:
        return Merge(self.nodes, self._stored, self._ordered)

    @cached_property
    def _kernel(self) -> Kernel:
        if self._footprint:
            pinned = {result_of(self._graph.nodes[position]) for position in self._duplicated}
            return lower(self.name, self._computed, self._stored, self._threads, pinned)
        return self._merge.kernel(self.name)

    @cached_property
    def _executable(self) -> Executable:
        for node in self.nodes:  # each alone: merging keeps a barrier as uniform as it was
            if node.op is None:
                check_runnable(node.program)
        return Executable(self._kernel, trusted=True)

    @cached_property
    def _results(self) -> list[ir.Buffer]:
        """The values that reach memory, whether or not another group reads them."""
        return [buffer for buffer in self.program.buffers if buffer.access in ("write", "read_write")]

    @cached_property
    def _copies(self) -> list[tuple[str, str]]:
        return [] if self._footprint else self._merge.copies

    def __len__(self) -> int:
        return len(self._members)

    def __repr__(self) -> str:
        return f"<Group {self.name}: {self.kind}, {counted(len(self), 'node')}, {dispatches(self.dispatch_count)}>"

    _repr_mimebundle_ = shown_as("group")
