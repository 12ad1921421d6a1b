"""Up to 1,024 searches at once, with a bit for each. kernels/sweep.wgsl describes the method."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyrelab.ir.limits import Limits
from vyrelab.runtime.buffers import Buffer
from vyrelab.runtime.commands import Clear, Command, Dispatch
from vyrelab.runtime.devices import Device
from vyrelab.traversal.chunks import Answers, Queries, Table, column_count
from vyrelab.traversal.query import Query
from vyrelab.traversal.resident import SPAN, WORKGROUPS, bit_words, grid_over, resident, source

FEWEST_QUERIES = 128  # that a row has room for
MOST_QUERIES = 1024
_ROW_BYTES = 1 << 30  # of `seen`; with the two arrays like it, that still fits a modest GPU
_COUNTER_WORDS = 2 * MOST_QUERIES
_DEEP = 32  # levels


def capacity(shared: Query, table: Table, limits: Limits) -> int:
    """How many queries one sweep can take on a device: 0 if the graph is too large for any."""
    rows = 1 + max(shared.original.node_count, 0 if isinstance(shared.allowed, int) else len(shared.allowed) + 1024)
    sizes = (size for size in (1024, 512, 256, 128) if rows * size // 8 <= min(limits.binding_bytes, _ROW_BYTES + 128))
    count = next(sizes, 0)
    if table == "levels" or len(shared.targets):
        count = min(count, min(limits.binding_bytes, _ROW_BYTES) // (4 * max(1, column_count(shared))))
    return count


class Sweep:
    def __init__(self, shared: Query, queries: Queries, table: Table, device: Device) -> None:
        self._shared, self._queries, self._table, self._device = shared, queries, table, device
        self._gpu = device._gpu
        self._graph = resident(self._gpu, shared.opposite)
        self._words = max(4, 1 << (-(-len(queries) // 32) - 1).bit_length())

    def run(self, may_give_up: bool) -> Answers:
        """Giving up leaves the deep queries unfinished, once single searches would be faster for them."""
        shared, gpu, graph, count = self._shared, self._gpu, self._graph, len(self._queries)
        commands, level_commands, state, seen, table = self._prepare()
        answers = Answers.empty(shared, count, self._table, self._device)
        summary, live, level = answers.summary, np.ones(count, bool), 0
        header = np.zeros(36, np.uint32)
        while live.any() and not (may_give_up and self._is_slower(level, int(live.sum()))):
            header[: -(-count // 32)] = bit_words(live)
            header[32:] = level, graph.node_count, graph.span_count, column_count(shared)
            gpu.write(state, header, 4 * _COUNTER_WORDS)
            reached, hits = gpu.read(state, np.uint32, _COUNTER_WORDS, after=commands).reshape(2, -1)[:, :count]
            added = reached - summary["reached"]
            summary["reached"] = reached
            summary["distance_sum"] += level * added
            summary["iterations"][live] = level
            summary["converged"] |= live & (added == 0) & (level > 0)
            live &= ~summary["converged"] & (level != shared.max_iters) & (hits != (len(shared.targets) or -1))
            commands, level = level_commands, level + 1

        if answers.table is not None and table is not None:
            stored = gpu.read(table, np.int32, answers.table.size).reshape(answers.table.shape)
            answers.table[:] = stored if self._table == "reached" else stored - 1
        elif answers.table is not None:
            rows = gpu.read(seen, np.uint8, 4 * self._words * graph.node_count).reshape(-1, 4 * self._words)
            answers.table[:] = np.unpackbits(rows.T.copy(), axis=0, count=count, bitorder="little")
        answers.unfinished = np.flatnonzero(live).tolist()
        return answers

    def _is_slower(self, level: int, live: int) -> bool:
        """On a deep graph, a level of a sweep costs as much as many narrow ones: a round trip and a full pass."""
        size = self._graph.node_count * self._words + self._graph.arc_count
        return level >= _DEEP and live < 64 + size // (5_000 if self._gpu.software else 500_000)

    def _prepare(self) -> tuple[list[Command], list[Command], Buffer, Buffer, Buffer | None]:
        """The commands of level 0 and of each later level, the state, `seen`, and the table of levels if any."""
        shared, queries, gpu, graph, words = self._shared, self._queries, self._gpu, self._graph, self._words
        permits = self._permits()
        state = gpu.upload(np.concatenate([np.zeros(_COUNTER_WORDS + 36, np.uint32), permits.ravel()]))
        seen, following = (gpu.buffer(4 * words * (graph.node_count + 1)) for _ in range(2))
        changed = gpu.buffer(4 * -(-graph.node_count // 32))
        owners = np.repeat(np.arange(len(queries)), np.diff(queries.starts))
        commands: list[Command] = [Clear("clear", seen)]
        commands += self._fill(following, [self._entries(queries.seeds, owners)])

        blocked = seen  # a binding that the kernel does not read still needs a buffer
        if avoided := self._avoided():
            blocked = gpu.buffer(seen.nbytes)
            commands += self._fill(blocked, avoided)
        columns, table = following, None
        if len(shared.targets):
            positions = np.full(graph.node_count, -1, np.int32)
            positions[shared.targets] = np.arange(len(shared.targets))
            columns = gpu.upload(positions)
        if len(shared.targets) or self._table == "levels":
            table = gpu.buffer(4 * len(queries) * column_count(shared))
            commands.append(Clear("clear", table))

        gather_source = source(
            ("common", "sweep", "arcs", "gather"),
            CUTS_LOOPS=False,
            WORDS=words,
            SPAN=SPAN,
            CLASS_BITS=graph.class_bits,
            FILTERS=permits.size > 4,
            BY_TABLE=not isinstance(shared.allowed, int),
            HAS_AVOID=bool(avoided),
        )
        tally_source = source(
            ("common", "sweep", "tally"),
            CUTS_LOOPS=False,
            WORDS=words,
            HAS_TARGETS=len(shared.targets) > 0,
            HAS_TABLE=table is not None,
        )
        gather = Dispatch(
            "gather",
            gpu.pipeline(gather_source, "wrwrrrrr"),
            (state, seen, following, changed, blocked, graph.offsets, graph.targets, graph.classes),
            grid_over(graph.span_count * words // 4),
        )
        tiles = graph.node_count // 512 + 1
        tally = Dispatch(
            "tally",
            gpu.pipeline(tally_source, "wwrwrw"),
            (state, seen, following, changed, columns, table or gpu.buffer(0)),
            (min(tiles, max(WORKGROUPS, tiles // 16)), 1, 1),
        )
        return [*commands, tally], [gather, tally], state, seen, table

    def _permits(self) -> NDArray[np.uint32]:
        """For each class, or each bit of a mask, the queries that may cross. One unused vec4 if all may cross all."""
        shared, count = self._shared, len(self._queries)
        own = {at: options["allowed"] for at, options in self._queries.options.items() if "allowed" in options}
        if not any(map(self._graph.filters, [shared.allowed, *own.values()])):
            return np.zeros(4, np.uint32)

        def flags(allowed: Any) -> NDArray[np.bool_]:
            return allowed >> np.arange(32) & 1 == 1 if isinstance(allowed, int) else allowed

        permits = np.zeros((len(flags(shared.allowed)) + 1, self._words), np.uint32)
        permits[:-1] = flags(shared.allowed)[:, None] * self._all_but(own, count)
        for at, allowed in own.items():
            permits[:-1, at // 32] |= flags(allowed) * np.uint32(1 << at % 32)
        return permits

    def _avoided(self) -> list[NDArray[np.uint32]]:
        own = {at: options["avoid"] for at, options in self._queries.options.items() if "avoid" in options}
        words = (self._shared.avoid[:, None] * self._words + np.arange(self._words, dtype=np.uint32)).ravel()
        bits = np.tile(self._all_but(own, len(self._queries)), len(self._shared.avoid))
        parts = [np.column_stack([words, bits]), *(self._entries(nodes, at) for at, nodes in own.items())]
        return [part for part in parts if len(part)]

    def _all_but(self, own: dict[int, Any], count: int) -> NDArray[np.uint32]:
        """A row with the bits of the queries that have no option of their `own`."""
        flags = np.arange(32 * self._words) < count
        flags[list(own)] = False
        return bit_words(flags)

    def _entries(self, nodes: NDArray[np.uint32], queries: Any) -> NDArray[np.uint32]:
        pairs = np.broadcast_arrays(nodes * self._words + queries // 32, 1 << queries % 32)
        return np.column_stack(pairs).astype(np.uint32)

    def _fill(self, rows: Buffer, parts: list[NDArray[np.uint32]]) -> list[Command]:
        gpu, entries = self._gpu, np.concatenate(parts)
        pipeline = gpu.pipeline(source(("scatter",)), "rw", parameter_count=1)
        step = gpu.limits.binding_bytes // 8
        pieces = (entries[first : first + step] for first in range(0, len(entries), step))
        scatters = [Dispatch("scatter", pipeline, (gpu.upload(p), rows), grid_over(len(p)), (len(p),)) for p in pieces]
        return [Clear("clear", rows), *scatters]
