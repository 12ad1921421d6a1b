"""vyre's launch plans: the sizes, grids and cache keys of two traversal programs, known before either is built."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, overload

import pandas as pd
import xxhash
from numpy.typing import ArrayLike

from vyrelab.errors import InputError, InputTypeError, OutOfRangeError
from vyrelab.forms import Shown
from vyrelab.ir.index import ceil_div
from vyrelab.ir.program import Program
from vyrelab.ir.syntax import Extent
from vyrelab.traversal.arcs import ALL_KINDS
from vyrelab.traversal.csr import CsrGraph, check_graph, require_masks
from vyrelab.traversal.validation import checked_count, checked_words
from vyrelab.traversal.vyre.programs import WORKGROUP_SIZE, Problem, forward_pass, persistent_search

MAX_HISTORY = 64


class ForwardLayout(NamedTuple):
    node_count: int
    edge_count: int
    frontier_words: int
    node_words: int
    edge_offset_words: int
    edge_storage_words: int


class ForwardProgramKey(NamedTuple):
    layout: ForwardLayout
    allow_mask: int
    changed_words: int
    uses_changed_history: bool


class StaticInputKey(NamedTuple):
    program_key: ForwardProgramKey
    edge_offset_words: int
    edge_storage_words: int
    offsets_fingerprint: int
    targets_fingerprint: int
    kinds_fingerprint: int


class FrontierLayout(NamedTuple):
    frontier_words: int


class BatchLayout(NamedTuple):
    words_per_query: int
    query_count: int
    total_words: int


class PersistentKey(NamedTuple):
    layout_hash: Hashable
    node_count: int
    edge_count: int
    words_per_query: int
    query_count: int
    allow_mask: int
    max_iters: int
    device_features: Hashable
    kind: Literal["single", "batch"]


@dataclass(frozen=True)
class _Plan(Shown):
    node_count: int
    edge_count: int
    allow_mask: int
    max_iters: int

    @property
    def dispatch_grid(self) -> Extent:
        """An invocation for each node, in workgroups of 256; a row of them for each query."""
        queries = self._problem.query_count
        return (ceil_div(max(1, self.node_count), WORKGROUP_SIZE), queries, 1) if queries else (1, 1, 1)

    @property
    def _problem(self) -> Problem:
        return Problem(self.node_count, self.edge_count, self.allow_mask, getattr(self, "query_count", 1))

    def to_frame(self) -> pd.DataFrame:
        """A row for each size and flag."""
        members = {name: getattr(self, name) for name in (*vars(self), *dir(type(self))) if not name.startswith("_")}
        rows = [(name, value) for name, value in members.items() if type(value) in (int, bool, tuple)]
        return pd.DataFrame(rows, columns=["member", "value"]).set_index("member")


@dataclass(frozen=True)
class ForwardOrChangedPlan(_Plan):
    """How to launch passes that OR a frontier's successors into it, until one changes nothing."""

    @property
    def frontier_words(self) -> int:
        return max(1, self._problem.words)

    @property
    def node_words(self) -> int:
        return max(1, self.node_count)

    @property
    def edge_offset_words(self) -> int:
        return self.node_count + 1

    @property
    def edge_storage_words(self) -> int:
        return max(1, self.edge_count)

    @property
    def layout(self) -> ForwardLayout:
        return ForwardLayout(*(getattr(self, name) for name in ForwardLayout._fields))

    @property
    def uses_changed_history(self) -> bool:
        """Whether each pass has a flag of its own, so that none has to be cleared between passes."""
        return 1 <= self.max_iters <= MAX_HISTORY

    @property
    def changed_words(self) -> int:
        return self.max_iters if self.uses_changed_history else 1

    @property
    def program_key(self) -> ForwardProgramKey:
        """A key that is equal for plans whose programs are."""
        return ForwardProgramKey(self.layout, self.allow_mask, self.changed_words, self.uses_changed_history)

    def changed_slot_value(self, iteration: int) -> int | None:
        """What to put in the `changed_slot` buffer for this pass. Without history there is no such buffer."""
        iteration = checked_count(iteration, "iteration")
        return iteration if self.uses_changed_history else None

    def changed_read_index(self, iteration: int) -> int:
        """The word of `changed` that tells whether this pass added a node."""
        index = self.changed_slot_value(iteration) or 0
        if index >= self.changed_words:
            raise OutOfRangeError(
                f"Expected an iteration below {self.changed_words}, got {iteration}.", "Plan with a larger max_iters."
            )
        return index

    def static_input_key(self, offsets: ArrayLike, targets: ArrayLike, kinds: ArrayLike) -> StaticInputKey:
        """A key that is equal for the same program on the same arrays, in every process and on every machine."""
        fingerprints = []
        for name, given in ("offsets", offsets), ("targets", targets), ("kinds", kinds):
            words = checked_words(given, name)
            length = self.edge_offset_words if name == "offsets" else self.edge_count
            if len(words) != length and (len(words) or self.edge_count):
                cause = f"Expected {length:,} {name} for this plan, got {len(words):,}."
                raise InputError(cause, "Pass the arrays of the graph that was planned for, or plan again.")
            digest = xxhash.xxh3_64(words.astype("<u4", copy=False).data)
            digest.update(bytes(4 * (max(1, length) - len(words))))
            fingerprints.append(digest.intdigest())
        return StaticInputKey(self.program_key, self.edge_offset_words, self.edge_storage_words, *fingerprints)

    def program(self) -> Program:
        """One pass. It updates `frontier` and `changed`, and reads the edges and, with history, `changed_slot`."""
        return forward_pass(self._problem, self.changed_words, self.uses_changed_history)


@dataclass(frozen=True)
class _PersistentPlan(_Plan):
    _kind: ClassVar[Literal["single", "batch"]] = "single"

    @property
    def program_shape(self) -> tuple[int, int]:
        return self.node_count, max(1, self.edge_count)

    def cache_key(self, layout_hash: Hashable, device_features: Hashable) -> PersistentKey:
        """A key for this search on the graph whose fingerprint is `layout_hash`."""
        features = frozenset(device_features) if isinstance(device_features, set | list) else device_features
        sizes = self.node_count, self.edge_count, self._problem.words, self._problem.query_count
        return PersistentKey(layout_hash, *sizes, self.allow_mask, self.max_iters, features, self._kind)

    def program_cache_key(self, device_features: Hashable) -> PersistentKey:
        """A key that is equal for all graphs of one shape, which share a program."""
        return self.cache_key(xxhash.xxh3_64_intdigest(f"{self._kind} {self.program_shape}".encode()), device_features)

    def _program(self, **names: str) -> Program:
        taken = set(self._problem.edge_buffers)
        for name in names.values():
            if not isinstance(name, str):
                raise InputTypeError(f"Expected a buffer's name, got {type(name).__name__}.", "Pass a str.")
            if name in taken:
                raise InputError(f"Expected distinct buffer names, got {name!r} twice.", "Choose another name.")
            taken.add(name)
        return persistent_search(self._problem, self.max_iters, names)


@dataclass(frozen=True)
class PersistentBfsPlan(_PersistentPlan):
    """How to launch one search of at most `max_iters` steps, with no return to the host between them."""

    @property
    def frontier_words(self) -> int:
        return self._problem.words

    @property
    def frontier_layout(self) -> FrontierLayout:
        return FrontierLayout(self.frontier_words)

    def program(self, frontier_in: str = "frontier_in", frontier_out: str = "frontier_out") -> Program:
        """The search, with these names for the bitsets of the sources and of all that it reaches."""
        return self._program(seeds=frontier_in, visited=frontier_out)


@dataclass(frozen=True)
class PersistentBfsBatchPlan(_PersistentPlan):
    """How to launch several searches side by side, whose frontiers lie one after another."""

    _kind = "batch"
    query_count: int

    @property
    def words_per_query(self) -> int:
        return self._problem.words

    @property
    def total_words(self) -> int:
        return self.words_per_query * self.query_count

    @property
    def batch_layout(self) -> BatchLayout:
        return BatchLayout(self.words_per_query, self.query_count, self.total_words)

    def program(
        self, frontier_in: str = "frontier_in", frontier_out: str = "frontier_out", changed: str = "changed"
    ) -> Program:
        """The searches. `changed` gets a word for each: 1 if it reached more than its sources."""
        return self._program(seeds=frontier_in, visited=frontier_out, changed=changed)


def plan_forward_or_changed(graph: CsrGraph, allow_mask: int, max_iters: int) -> ForwardOrChangedPlan:
    """Plan passes that grow a frontier in place. A pass may run ahead of BFS levels: only the fixpoint is defined.

    >>> import vyrelab as vl
    >>> plan = vl.plan_forward_or_changed(vl.CsrGraph(3, [0, 1, 2, 2], [1, 2]), allow_mask=1, max_iters=8)
    >>> plan.frontier_words, plan.dispatch_grid, plan.changed_words
    (1, (1, 1, 1), 8)
    >>> [buffer.name for buffer in plan.program().buffers]
    ['edge_offsets', 'edge_targets', 'edge_kind_mask', 'changed_slot', 'frontier', 'changed']
    """
    return ForwardOrChangedPlan(*_checked(graph, allow_mask, max_iters))


@overload
def plan_persistent_bfs(
    graph: CsrGraph, allow_mask: int, max_iters: int, query_count: None = None
) -> PersistentBfsPlan: ...
@overload
def plan_persistent_bfs(
    graph: CsrGraph, allow_mask: int, max_iters: int, query_count: int
) -> PersistentBfsBatchPlan: ...
def plan_persistent_bfs(graph: CsrGraph, allow_mask: int, max_iters: int, query_count: int | None = None) -> Any:
    """Plan a level-by-level search or, given `query_count`, a batch of them.

    >>> import vyrelab as vl
    >>> plan = vl.plan_persistent_bfs(vl.CsrGraph(3, [0, 1, 2, 2], [1, 2]), allow_mask=1, max_iters=8, query_count=5)
    >>> plan.batch_layout, plan.dispatch_grid
    (BatchLayout(words_per_query=1, query_count=5, total_words=5), (1, 5, 1))
    """
    sizes = _checked(graph, allow_mask, max_iters)
    if query_count is None:
        return PersistentBfsPlan(*sizes)
    return PersistentBfsBatchPlan(*sizes, checked_count(query_count, "query_count"))


def _checked(graph: CsrGraph, allow_mask: int, max_iters: int) -> tuple[int, int, int, int]:
    check_graph(graph)
    require_masks(graph)
    mask = checked_count(allow_mask, "allow_mask", most=ALL_KINDS)
    return graph.node_count, graph.edge_count, mask, checked_count(max_iters, "max_iters")
