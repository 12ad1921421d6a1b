"""BFS on a device. kernels/search.wgsl describes the method; this file binds the buffers and submits the rounds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from vyrelab.runtime.buffers import Buffer
from vyrelab.runtime.commands import Dispatch
from vyrelab.runtime.devices import Device
from vyrelab.traversal import resident as R
from vyrelab.traversal.arcs import U32
from vyrelab.traversal.query import NO_NODES, Outcome, Query
from vyrelab.traversal.resident import bit_words, grid_over, resident, source

LOG_LEVELS = 4096  # levels in one submission, at most
WIDE_LEVELS = 5  # levels of push or pull in a round: enough for most small-world graphs
MAX_ROUNDS = 16  # in one submission
PULL_RATIO = 12
NARROW_WORK = 3072
TUNE = dict(
    PUSH_CHECK=1,
    PULL_ROUNDS=1,
    PULL_LANES=4,
    HINTS=True,
    COLLECT_WORDS=128,
    RECENT=0,
    NARROW_SIZE=1024,
    RMW=True,
    LANE_PER_ARC=True,
    FIXED_SLOT=False,
    NARROW_DEGREE=256,
)

# These mirror the structs and constants of kernels/search.wgsl.
IDLE, PUSH, PULL, NARROW, NARROW_AGAIN = range(5)
STRATEGY_NAMES = np.array(["auto", "push", "pull", "narrow", "narrow"])
_FORCED = {"auto": IDLE, "push": PUSH, "pull": PULL, "narrow": NARROW}
_LOG_WORDS = 3 * LOG_LEVELS
_FRONTIER_WORDS = 7
_STATUS_WORDS = 2 * _FRONTIER_WORDS + 5
_START = [0] * (2 * _FRONTIER_WORDS) + [0, 0, PUSH, IDLE, 0]  # as if a push had found the seeds

_KERNELS = {  # name: files, and the access to each binding
    "clear": (("common", "search", "clear"), "wwww"),
    "seed": (("common", "search", "seed"), "www"),
    "collect": (("common", "search", "collect"), "wrwrww"),
    "push": (("common", "search", "arcs", "advance", "work", "push"), "wwrrrrr"),
    "pull": (("common", "search", "arcs", "advance", "pull"), "wwrrrrr"),
    "narrow": (("common", "search", "arcs", "advance", "work", "narrow"), "wwrrrrrw"),
}

# Runs a submission in the engine's place, to time it. Gets the dispatches, and the level at which they start.
Submit = Callable[[Sequence[Dispatch], int], None]


class LoopsCutError(Exception):
    """The driver ended a kernel's loop early, so the search is void."""

    problem = "the search needs longer loops than this driver runs (Mesa 22.3 ends them after 65,535 turns)"


class Variant(NamedTuple):
    """What the kernels are compiled for."""

    CUTS_LOOPS: bool
    CLASS_BITS: int
    FILTERS: bool
    BY_TABLE: bool
    HAS_AVOID: bool
    HAS_TARGETS: bool
    NARROW_SIZE: int
    NARROW_CAPACITY: int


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
        self._variant = Variant(
            gpu.cuts_loops,
            graph.class_bits if filters else 0,
            filters,
            by_table,
            len(query.avoid) > 0,
            len(query.targets) > 0,
            32 if few else min(TUNE["NARROW_SIZE"], gpu.limits.workgroup_invocations, gpu.limits.workgroup_size[0]),
            (min(gpu.limits.workgroup_bytes, 48 << 10) - 256 - 4 * TUNE["RECENT"]) // 8,
        )
        self._table = bit_words(np.asarray(query.allowed)) if by_table else NO_NODES
        self._bitset_words = -(-graph.node_count // 32)
        self._listed = len(query.seeds) + len(query.avoid) + len(query.targets)
        list_words = 1 << (len(self._table) + self._listed + 64).bit_length()  # few sizes, so that buffers are reused
        self._state = gpu.buffer(4 * (_LOG_WORDS + _STATUS_WORDS + list_words))
        self._seen, self._marks = gpu.buffer(4 * self._bitset_words), gpu.buffer(16 * self._bitset_words)
        self._work, self._levels = gpu.buffer(4 * graph.work_words), gpu.buffer(4 * graph.node_count)
        self._span_count = 0  # of the graph turned round, once that is on the device
        self.log: U32 = np.empty((0, 3), np.uint32)  # nodes, arcs and strategy of each level expanded

    def run(self, submit: Submit | None = None) -> Outcome:
        query, gpu, graph = self._query, self._gpu, self._graph
        state, seen, marks, work, levels = self._state, self._seen, self._marks, self._work, self._levels
        arcs = state, seen, marks, graph.offsets, graph.targets, graph.classes, work
        collect = self._dispatch("collect", (state, seen, marks, graph.offsets, work, levels), graph.grid)
        narrow, wide = [], []
        if query.strategy in ("auto", "narrow"):
            narrow = [self._dispatch("narrow", (*arcs, levels), (1, 1, 1)), collect]
        if query.strategy in ("auto", "push"):
            wide.append(self._dispatch("push", arcs, graph.grid))
        if query.strategy == "pull" or (query.strategy == "auto" and graph.has_pulled):
            wide.append(self._pull())
        commands = [
            self._dispatch("clear", (state, seen, marks, levels), graph.grid),
            self._dispatch("seed", (state, seen, marks), grid_over(self._listed)),
            collect,
            *narrow,
        ]

        limit = graph.node_count + 1 if query.max_iters is None else query.max_iters
        level, rounds, logs = 0, 1, []
        words = np.concatenate(
            [
                np.array(_START + self._parameters(min(limit, LOG_LEVELS)), np.uint32),
                self._table,
                query.seeds,
                query.avoid,
                query.targets,
            ]
        )
        gpu.write(state, words, 4 * _LOG_WORDS)
        while True:
            commands += (([*wide, collect] * WIDE_LEVELS if wide else []) + narrow) * rounds
            if submit:
                submit(commands, level)
            words = gpu.read(state, np.uint32, _LOG_WORDS + _STATUS_WORDS, after=() if submit else commands)
            *frontiers, current, _, _, choice, cut = words[_LOG_WORDS:].tolist()
            if cut:
                raise LoopsCutError
            first, (level, _, nodes, arc_count, _, _, hits) = level, frontiers[_FRONTIER_WORDS * current :][:7]
            logs.append(words[:_LOG_WORDS].reshape(-1, 3).take(np.arange(first, level), axis=0, mode="wrap"))
            if not nodes or level == limit or (hits and hits == len(query.targets)):
                break
            if choice == PULL and not self._span_count:
                wide.append(self._pull())
            commands = list(narrow)
            rounds = 1 if len(logs) == 1 or level - first == LOG_LEVELS else min(2 * rounds, MAX_ROUNDS)
            parameters = self._parameters(min(limit, level + LOG_LEVELS))
            gpu.write(state, np.array(parameters, np.uint32), 4 * (_LOG_WORDS + _STATUS_WORDS))

        self.log = np.concatenate(logs)
        rows = np.concatenate([self.log, [[nodes, arc_count, IDLE]]] if nodes else [self.log], dtype=np.int64)
        download = partial(gpu.read, levels, np.int32, graph.node_count)
        return Outcome(self._device, rows[:, 0], STRATEGY_NAMES[self.log[:, 2]], rows[:, 1].copy, download, not nodes)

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
            NARROW_WORK,
            PULL_RATIO,
            16384,
            query.allowed if isinstance(query.allowed, int) else 0,
            len(self._table),
            len(query.seeds),
            len(query.avoid),
            len(query.targets),
            2,
        ]

    def _pull(self) -> Dispatch:
        turned = resident(self._gpu, self._query.opposite().graph)
        self._graph.has_pulled, self._span_count = True, turned.span_count
        buffers = self._state, self._seen, self._marks, turned.offsets, turned.targets, turned.classes, turned.hints
        return self._dispatch("pull", buffers, turned.grid)

    def _dispatch(self, name: str, buffers: tuple[Buffer, ...], grid: tuple[int, int, int]) -> Dispatch:
        return Dispatch(name, self._gpu.pipeline(_source(name, self._variant), _KERNELS[name][1]), buffers, grid)


@cache
def _source(name: str, variant: Variant) -> str:
    return source(
        _KERNELS[name][0],
        **(TUNE | variant._asdict()),
        NARROW_TURNS=30_000 if variant.CUTS_LOOPS else 1 << 26,
        LOG_LEVELS=LOG_LEVELS,
        SPAN=R.SPAN,
        QUAD_DEGREE=R.QUAD_DEGREE,
        PIECE=R.PIECE,
    )
