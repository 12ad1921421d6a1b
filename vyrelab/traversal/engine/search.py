"""One BFS on an adapter. search.wgsl describes the method; this file builds its schedule and reads its state."""

from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from vyrelab.errors import LoopBudgetError
from vyrelab.ir import syntax as ir
from vyrelab.ir.index import ceil_div
from vyrelab.ir.types import U32
from vyrelab.runtime.backend import Backend, Stopwatch, dropped_dispatch
from vyrelab.runtime.schedule import Dispatch, Flag, Repeat, Schedule, Shader, Step
from vyrelab.traversal.arcs import Words
from vyrelab.traversal.engine.moves import by_table, move_table
from vyrelab.traversal.engine.resident import (
    ARC_EFFORT,
    PIECE,
    QUAD_DEGREE,
    SPAN,
    Resident,
    grid_over,
    resident,
    source,
)
from vyrelab.traversal.product import Product
from vyrelab.traversal.query import NO_NODES, Outcome

LOG_LEVELS = 4096  # the most levels between two visits of the host
LOOPS_CUT = "the search needs longer loops than this driver runs (Mesa 22.3 ends them after 65,535 turns)"
_NARROW_EFFORT = 6 * 10**9  # its MOST_TURNS, each a wait for memory: 60 ms on a slow GPU
_WIDE_LEVELS = 5  # levels of push or pull in a round: enough for most small-world graphs

# These mirror the structs and constants of search.wgsl.
IDLE, PUSH, PULL, NARROW, NARROW_AGAIN = range(5)
STRATEGY_NAMES = np.array(["auto", "push", "pull", "narrow", "narrow"])
_FORCED = {"auto": IDLE, "push": PUSH, "pull": PULL, "narrow": NARROW}
_FRONTIER_WORDS = 9
_START = [0] * (2 * _FRONTIER_WORDS) + [0, 0, PUSH, IDLE, 0, 0, 0]  # as if a push had found the seeds
_STATUS_AT = 3 * LOG_LEVELS
_QUERY_AT = _STATUS_AT + len(_START)

_BUFFERS: tuple[str, ...] = ("state", "seen", "marks", "work", "levels", "offsets", "targets", "classes")
_BUFFERS += ("in_offsets", "in_targets", "in_classes", "hints")  # of the graph turned round
_KERNELS = {  # name: the files before its own, its buffers, and the access to each
    "clear": ((), "state seen marks levels", "wwww"),
    "seed": ((), "state seen marks", "www"),
    "collect": ((), "state seen marks offsets work levels", "wwwrww"),
    "push": (("arcs", "advance", "work"), "state seen marks offsets targets classes work", "wwrrrrr"),
    "pull": (("arcs", "advance"), "state seen marks in_offsets in_targets in_classes hints", "wwrrrrr"),
    "narrow": (("arcs", "advance", "work"), "state seen marks offsets targets classes work levels", "wwrrrrrw"),
    "pause": (("arcs", "advance"), "state", "w"),
}


class _Variant(NamedTuple):
    """The constants that the kernels are compiled with."""

    SOFTWARE: bool
    CUTS_LOOPS: bool
    CLASS_BITS: int
    FILTERS: bool
    BY_TABLE: bool
    STATES: bool
    HAS_AVOID: bool
    HAS_TARGETS: bool
    NARROW_SIZE: int
    NARROW_CAPACITY: int
    RECENT: int


def tuned_search(product: Product, backend: Backend, stopwatch: Stopwatch | None = None) -> Outcome:
    return Search(product, backend, stopwatch).run()


class Search:
    """One run of a query, with buffers of its own, so that searches in several threads never meet."""

    def __init__(self, product: Product, backend: Backend, stopwatch: Stopwatch | None) -> None:
        self._product, self._backend, self._stopwatch = product, backend, stopwatch
        self._graph = graph = resident(backend, product)
        self._variant = _variant_for(product, graph, backend)
        self._table = move_table(product) if self._variant.STATES or by_table(product) else NO_NODES
        self._listed = len(product.seeds) + len(product.avoid) + len(product.targets)
        self._bitset_words = ceil_div(product.place_count, 32)
        self._work_words = graph.work_words * len(product.expanding)
        self._turned: Resident | None = None  # a directed graph is not turned round until a search wants to pull
        is_at_hand = graph.has_pulled or product.turned or not product.graph.directed
        if product.strategy == "pull" or (product.strategy == "auto" and is_at_hand):
            self._turned = resident(backend, product, against=True)
            graph.has_pulled = True
        query_words = 1 << (len(self._table) + self._listed + 64).bit_length()  # few sizes, so that buffers are reused
        sizes = _QUERY_AT + query_words, self._bitset_words, 4 * self._bitset_words, self._work_words
        self._own = [backend.allocate(U32, words) for words in (*sizes, product.place_count)]
        self.strategies = np.empty(0, np.int64)  # after the run: that of each level expanded
        self.resumed: list[tuple[int, int]] = []  # and for each visit of the host, the level and the laps until then

    def run(self) -> Outcome:
        product, backend, graph, (state, *_, levels) = self._product, self._backend, self._graph, self._own
        limit = product.place_count + 1 if product.max_iters is None else product.max_iters
        header = np.array(_START + self._parameters(min(limit, LOG_LEVELS)), np.uint32)
        lists = self._table, product.seeds, product.avoid, product.targets
        backend.write(state, np.concatenate([header, *lists]), _STATUS_AT)

        level, logs = 0, []
        while True:
            words = self._rounds(level)
            *frontiers, current, _, _, choice, cut, _, _ = words[_STATUS_AT:].tolist()
            if cut:
                raise LoopBudgetError(LOOPS_CUT, 'Use strategy="auto", a newer Mesa, or device="reference".')
            first = level
            level, _, nodes, arcs, _, _, hits, matches, _ = frontiers[_FRONTIER_WORDS * current :][:_FRONTIER_WORDS]
            logs.append(words[:_STATUS_AT].reshape(-1, 3).take(np.arange(first, level), axis=0, mode="wrap"))
            converged = level > 0 and not nodes
            if converged or level == limit or 0 < hits == len(product.targets):
                break
            if choice == PULL and not self._turned:
                self._turned, graph.has_pulled = resident(backend, product, against=True), True
            elif level == first:
                raise dropped_dispatch(backend.device)
            backend.write(state, np.array(self._parameters(min(limit, level + LOG_LEVELS)), np.uint32), _QUERY_AT)

        rows = np.concatenate(logs if converged else [*logs, [[nodes, arcs, matches << 3]]], dtype=np.int64)
        if rows[0, 0] != len(product.seeds):
            raise dropped_dispatch(backend.device)
        self.strategies, sizes = rows[:level, 2] & 7, rows[:, 2] >> 3 if self._variant.STATES else rows[:, 0]
        download = partial(backend.download, levels, np.int32, product.place_count)
        return Outcome(backend.device, sizes, STRATEGY_NAMES[self.strategies], rows[:, 1].copy, download, converged)

    def _rounds(self, level: int) -> Words:
        """Run until the device pauses, and give its state. The first time, that includes starting the search."""
        graph, turned, moves = self._graph, self._turned, len(self._product.moves)
        seed_grid = None if self.resumed else grid_over(self._listed)
        schedule = _schedule(
            self._variant,
            self._product.strategy,
            graph.grid(moves),
            (graph.arc_count * moves).bit_length(),
            seed_grid,
            turned.grid(moves) if turned else None,
        )
        given = [*self._own, graph.offsets, graph.targets, graph.classes]
        given += (turned.offsets, turned.targets, turned.classes, turned.hints) if turned else [None] * 4
        self.resumed.append((level, len(self._stopwatch.laps) if self._stopwatch else 0))
        return self._backend.run(schedule, given, self._stopwatch).watched

    def _parameters(self, last_level: int) -> list[int]:
        """The struct Query."""
        product, graph, allowed = self._product, self._graph, self._product.moves[0].allowed
        return [
            last_level,
            graph.node_count,
            graph.arc_count,
            self._turned.span_count if self._turned else 0,
            product.state_count,
            product.stride,
            product.place_count + graph.arc_count * len(product.expanding),
            min(len(product.moves), product.state_count),
            self._bitset_words,
            self._work_words,
            _FORCED[product.strategy],
            allowed if isinstance(allowed, int) else len(self._table) - ceil_div(len(allowed), 32),
            len(self._table),
            len(product.seeds),
            len(product.avoid),
            len(product.targets),
            2,
        ]


def _variant_for(product: Product, graph: Resident, backend: Backend) -> _Variant:
    limits, filters = backend.device.limits, any(graph.filters(move.allowed) for move in product.moves)
    # A CPU pays for every invocation at each barrier, so it gets few, unless it must do wide levels.
    few = backend.on_cpu and (product.strategy != "narrow" or graph.arc_count < 1 << 20)
    words = min(limits.workgroup_bytes, 48 << 10) // 4 - 32
    recent = 32 if backend.on_cpu else words // 3
    return _Variant(
        backend.on_cpu,
        backend.cuts_loops,
        graph.class_bits if filters else 0,
        filters,
        filters and by_table(product),
        product.state_count > 1,
        len(product.avoid) > 0,
        len(product.targets) > 0,
        32 if few else min(1024, limits.workgroup_invocations, limits.workgroup_size[0]) // 32 * 32,
        (words - recent) // 2,
        recent,
    )


@lru_cache(maxsize=256)
def _schedule(
    variant: _Variant,
    strategy: str,
    grid: ir.Extent,
    arc_bits: int,
    seed_grid: ir.Extent | None,
    pull_grid: ir.Extent | None,
) -> Schedule:
    """Rounds until the device pauses. With a `seed_grid` the search starts first, and with a `pull_grid` it pulls."""
    efforts = {"push": ARC_EFFORT << arc_bits, "pull": ARC_EFFORT << arc_bits, "narrow": _NARROW_EFFORT}

    def dispatch(name: str, workgroups: ir.Extent) -> Dispatch:
        _, buffers, access = _KERNELS[name]
        shader, numbers = Shader(_source(name, variant), access), tuple(map(_BUFFERS.index, buffers.split()))
        return Dispatch(name, shader, workgroups, numbers, effort=efforts.get(name, 0))

    collect = dispatch("collect", grid)
    start = [dispatch("clear", grid), dispatch("seed", seed_grid), collect] if seed_grid else []
    narrow = [dispatch("narrow", (1, 1, 1)), collect] if strategy in ("auto", "narrow") else []
    advances = [dispatch("push", grid)] if strategy in ("auto", "push") else []
    if pull_grid:
        advances.append(dispatch("pull", pull_grid))
    wide = [*advances, collect] if advances else narrow
    one_round: tuple[Step, ...] = Repeat(tuple(wide), ir.u32(_WIDE_LEVELS)), *narrow, dispatch("pause", (1, 1, 1))
    rounds = Repeat(one_round, ir.u32(LOG_LEVELS), until=Flag(_BUFFERS.index("state"), _QUERY_AT - 1))
    return Schedule(_BUFFERS, (*start, *narrow, rounds))


@cache
def _source(name: str, variant: _Variant) -> str:
    files = ("common", "search", "moves", *_KERNELS[name][0], name)
    return source(files, **variant._asdict(), LOG_LEVELS=LOG_LEVELS, SPAN=SPAN, QUAD_DEGREE=QUAD_DEGREE, PIECE=PIECE)
