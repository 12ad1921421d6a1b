"""BFS on a device. kernels/search.wgsl describes the method; this file binds the buffers and submits the rounds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from vyrelab.runtime.arrays import LoopBudgetError
from vyrelab.runtime.buffers import Buffer
from vyrelab.runtime.commands import Dispatch
from vyrelab.runtime.devices import Device
from vyrelab.traversal.arcs import U32
from vyrelab.traversal.query import NO_NODES, Outcome, Query
from vyrelab.traversal.resident import PIECE, QUAD_DEGREE, SPAN, bit_words, grid_over, resident, source

LOG_LEVELS = 4096  # levels in one submission, at most
LOOPS_CUT = "the search needs longer loops than this driver runs (Mesa 22.3 ends them after 65,535 turns)"
_WIDE_LEVELS = 5  # levels of push or pull in a round: enough for most small-world graphs
_MOST_ROUNDS = 16  # in one submission

# These mirror the structs and constants of kernels/search.wgsl.
IDLE, PUSH, PULL, NARROW, NARROW_AGAIN = range(5)
STRATEGY_NAMES = np.array(["auto", "push", "pull", "narrow", "narrow"])
_FORCED = {"auto": IDLE, "push": PUSH, "pull": PULL, "narrow": NARROW}
_FRONTIER_WORDS = 7
_START = [0] * (2 * _FRONTIER_WORDS) + [0, 0, PUSH, IDLE, 0]  # as if a push had found the seeds
_STATUS_AT = 3 * LOG_LEVELS
_QUERY_AT = _STATUS_AT + len(_START)

_KERNELS = {  # name: the files before its own, and the access to each binding
    "clear": ((), "wwww"),
    "seed": ((), "www"),
    "collect": ((), "wwwrww"),
    "push": (("arcs", "advance", "work"), "wwrrrrr"),
    "pull": (("arcs", "advance"), "wwrrrrr"),
    "narrow": (("arcs", "advance", "work"), "wwrrrrrw"),
}

# Runs a submission in the engine's place, to time it. Gets the dispatches, and the level at which they start.
Submit = Callable[[Sequence[Dispatch], int], None]


class _Variant(NamedTuple):
    """The constants that the kernels are compiled with."""

    SOFTWARE: bool
    CUTS_LOOPS: bool
    CLASS_BITS: int
    FILTERS: bool
    BY_TABLE: bool
    HAS_AVOID: bool
    HAS_TARGETS: bool
    NARROW_SIZE: int
    NARROW_CAPACITY: int
    RECENT: int


class Search:
    """One run of a query, with buffers of its own, so that searches in several threads never meet."""

    def __init__(self, query: Query, device: Device) -> None:
        self._query, self._device = query, device
        self._gpu = gpu = device._gpu
        self._graph = graph = resident(gpu, query.graph)
        filters = graph.filters(query.allowed)
        by_table = filters and not isinstance(query.allowed, int)
        # A software adapter pays for every invocation at each barrier, so it gets few, unless it must do wide levels.
        few = gpu.software and (query.strategy != "narrow" or graph.arc_count < 1 << 20)
        words = min(gpu.limits.workgroup_bytes, 48 << 10) // 4 - 32
        recent = 32 if gpu.software else words // 3
        self._variant = _Variant(
            gpu.software,
            gpu.cuts_loops,
            graph.class_bits if filters else 0,
            filters,
            by_table,
            len(query.avoid) > 0,
            len(query.targets) > 0,
            32 if few else min(1024, gpu.limits.workgroup_invocations, gpu.limits.workgroup_size[0]) // 32 * 32,
            (words - recent) // 2,
            recent,
        )
        self._table = bit_words(np.asarray(query.allowed)) if by_table else NO_NODES
        self._listed = len(query.seeds) + len(query.avoid) + len(query.targets)
        self._bitset_words = -(-graph.node_count // 32)
        self._span_count = 0  # of the graph turned round, once that is on the device
        query_words = 1 << (len(self._table) + self._listed + 64).bit_length()  # few sizes, so that buffers are reused
        self._state = gpu.buffer(4 * (_QUERY_AT + query_words))
        self._seen, self._marks = gpu.buffer(4 * self._bitset_words), gpu.buffer(16 * self._bitset_words)
        self._work, self._levels = gpu.buffer(4 * graph.work_words), gpu.buffer(4 * graph.node_count)
        self.log: U32 = NO_NODES  # after the run: nodes, arcs and strategy of each level expanded

    def run(self, submit: Submit | None = None) -> Outcome:
        query, gpu, state = self._query, self._gpu, self._state
        commands, narrow, wide = self._dispatches()
        limit = self._graph.node_count + 1 if query.max_iters is None else query.max_iters
        header = np.array(_START + self._parameters(min(limit, LOG_LEVELS)), np.uint32)
        gpu.write(state, np.concatenate([header, self._table, query.seeds, query.avoid, query.targets]), 4 * _STATUS_AT)

        level, rounds, logs = 0, 1, []
        while True:
            commands += narrow + (wide * _WIDE_LEVELS + narrow) * rounds
            if submit:
                submit(commands, level)
            words = gpu.read(state, np.uint32, _QUERY_AT, after=() if submit else commands)
            *frontiers, current, _, _, choice, cut = words[_STATUS_AT:].tolist()
            if cut:
                raise LoopBudgetError(LOOPS_CUT, 'Use strategy="auto", a newer Mesa, or device="reference".')
            first = level
            level, _, nodes, arcs, _, _, hits = frontiers[_FRONTIER_WORDS * current : _FRONTIER_WORDS * (current + 1)]
            logs.append(words[:_STATUS_AT].reshape(-1, 3).take(np.arange(first, level), axis=0, mode="wrap"))
            converged = level > 0 and not nodes
            if converged or level == limit or 0 < hits == len(query.targets):
                break
            if choice == PULL and not self._span_count:
                wide.insert(-1, self._pull())
            # Each further round costs a little even if it has nothing to do, so they grow only while they run out.
            commands, rounds = [], 1 if not first or level - first == LOG_LEVELS else min(2 * rounds, _MOST_ROUNDS)
            gpu.write(state, np.array(self._parameters(min(limit, level + LOG_LEVELS)), np.uint32), 4 * _QUERY_AT)

        self.log = np.concatenate(logs)
        rows = np.concatenate([self.log] if converged else [self.log, [[nodes, arcs, IDLE]]], dtype=np.int64)
        download = partial(gpu.read, self._levels, np.int32, self._graph.node_count)
        return Outcome(self._device, rows[:, 0], STRATEGY_NAMES[self.log[:, 2]], rows[:, 1].copy, download, converged)

    def _dispatches(self) -> tuple[list[Dispatch], list[Dispatch], list[Dispatch]]:
        """Those that start the search, those of a run of narrow levels, and those of one wide level."""
        graph, strategy = self._graph, self._query.strategy
        sets = self._state, self._seen, self._marks
        forward = *sets, graph.offsets, graph.targets, graph.classes, self._work
        collect = self._dispatch("collect", (*sets, graph.offsets, self._work, self._levels), graph.grid)
        clear = self._dispatch("clear", (*sets, self._levels), graph.grid)
        seed = self._dispatch("seed", sets, grid_over(self._listed))
        narrow, wide = [], []
        if strategy in ("auto", "narrow"):
            narrow = [self._dispatch("narrow", (*forward, self._levels), (1, 1, 1)), collect]
        if strategy in ("auto", "push"):
            wide.append(self._dispatch("push", forward, graph.grid))
        if strategy == "pull" or (strategy == "auto" and graph.has_pulled):
            wide.append(self._pull())
        return [clear, seed, collect], narrow, [*wide, collect] if wide else narrow

    def _pull(self) -> Dispatch:
        turned = resident(self._gpu, self._query.opposite)
        self._graph.has_pulled, self._span_count = True, turned.span_count
        buffers = self._state, self._seen, self._marks, turned.offsets, turned.targets, turned.classes, turned.hints
        return self._dispatch("pull", buffers, turned.grid)

    def _dispatch(self, name: str, buffers: tuple[Buffer, ...], grid: tuple[int, int, int]) -> Dispatch:
        return Dispatch(name, self._gpu.pipeline(_source(name, self._variant), _KERNELS[name][1]), buffers, grid)

    def _parameters(self, last_level: int) -> list[int]:
        """The struct Query."""
        query, graph = self._query, self._graph
        return [
            last_level,
            graph.node_count,
            graph.arc_count,
            self._span_count,
            self._bitset_words,
            graph.work_words,
            _FORCED[query.strategy],
            query.allowed if isinstance(query.allowed, int) else 0,
            len(self._table),
            len(query.seeds),
            len(query.avoid),
            len(query.targets),
            2,
        ]


@cache
def _source(name: str, variant: _Variant) -> str:
    files = ("common", "search", *_KERNELS[name][0], name)
    return source(files, **variant._asdict(), LOG_LEVELS=LOG_LEVELS, SPAN=SPAN, QUAD_DEGREE=QUAD_DEGREE, PIECE=PIECE)
