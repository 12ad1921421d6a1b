"""Up to 1,024 searches at once, with a bit for each. batch.wgsl describes the method."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyrelab.codegen.effort import BYTE_EFFORT
from vyrelab.ir.index import ceil_div
from vyrelab.ir.types import U32
from vyrelab.runtime.backend import Backend, dropped_dispatch
from vyrelab.runtime.caches import share_of_memory
from vyrelab.runtime.schedule import Clear, Dispatch, Schedule, Shader, Step
from vyrelab.traversal.chunks import Answers, Queries, Table, column_count
from vyrelab.traversal.engine.moves import by_table, move_table
from vyrelab.traversal.engine.resident import SPAN, WORKGROUPS, bit_words, grid_over, resident, source
from vyrelab.traversal.product import Product
from vyrelab.traversal.query import Query

FEWEST_QUERIES = 128  # that a row has room for
MOST_QUERIES = 1024
_ROW_BYTES = 1 << 30  # of `seen`; with the two arrays like it, that still fits a modest GPU
_COUNTER_WORDS = 2 * MOST_QUERIES
_MOVING_WORDS = MOST_QUERIES // 32
_HEADER_WORDS = 2 * _MOVING_WORDS + 8  # of the struct Batch, between its counters and its permits
_DEEP = 32  # levels
_shared = lru_cache(maxsize=256)(Schedule)  # a back end links each schedule once


def capacity(product: Product, table: Table, backend: Backend) -> int:
    """How many queries one batch can take on a device: 0 if the graph is too large for any."""
    allowed, arcs = product.moves[0].allowed, product.graph.edge_count * len(product.moves)
    rows = 1 + max(product.place_count, 0 if isinstance(allowed, int) else len(allowed) + 1024)
    most_bytes = min(backend.device.limits.binding_bytes, _ROW_BYTES + 128, share_of_memory(16))
    sizes = [size for size in (1024, 512, 256, FEWEST_QUERIES) if rows * size // 8 <= most_bytes]
    # A level may move a row for every arc, in one dispatch.
    count = next((size for size in sizes if arcs * size // 8 * BYTE_EFFORT <= backend.most_effort), 0)
    if table == "levels" or len(product.targets):
        count = min(count, most_bytes // (4 * max(1, len(product.targets) or product.graph.node_count)))
    return count


class BatchSearch:
    """One run of some queries together. The host looks at the counts after each level, and says which go on."""

    def __init__(self, shared: Query, product: Product, queries: Queries, table: Table, backend: Backend) -> None:
        self._shared, self._queries, self._table, self._backend = shared, queries, table, backend
        self._product, self._graph = product, resident(backend, product, against=True)
        # A query's own options would change its moves, or its summaries. It is left to a single search.
        self._apart = [at for at, own in queries.options.items() if own and (shared.pattern or shared.matched)]
        self._own = {} if self._apart else queries.options
        self._memory: dict[str, Any] = {}  # by name, in the order of the schedules' buffers
        self._words = max(4, 1 << (ceil_div(len(queries), 32) - 1).bit_length())

    def run(self, may_give_up: bool) -> Answers:
        """The answers. Giving up leaves the deep queries unfinished, once single searches would be faster for them."""
        shared, backend, graph, count = self._shared, self._backend, self._graph, len(self._queries)
        schedule, later_level = self._schedules()
        given, state = list(self._memory.values()), self._memory["state"]
        answers = Answers.empty(shared, count, self._table, backend.device)
        summary, live, level = answers.summary, np.ones(count, bool), 0
        product, header = self._product, np.zeros(_HEADER_WORDS, np.uint32)
        sources, sources_match = np.diff(self._queries.starts), 0 in product.route.automaton.starts
        live[self._apart] = False
        while live.any() and not (may_give_up and self._is_slower(level, int(live.sum()))):
            header[_MOVING_WORDS:][: ceil_div(count, 32)] = bit_words(live)
            header[-8:-4] = level, graph.node_count, graph.span_count, column_count(shared)
            header[-4:-2] = product.place_count, product.stride
            backend.write(state, header, _COUNTER_WORDS)
            backend.run(schedule, given)
            counters = backend.download(state, np.uint32, _COUNTER_WORDS + _HEADER_WORDS)
            reached, hits = counters[:_COUNTER_WORDS].reshape(2, -1)[:, :count]
            is_still = np.unpackbits(counters[_COUNTER_WORDS:].view(np.uint8), count=count, bitorder="little") == 0
            # Sources that do not match the pattern are not counted, and show only as movement at level 0.
            is_unseeded = (reached < sources) & (sources_match or is_still & (level == 0))
            finished = counters[-2]
            if finished != level + 1 or is_unseeded.any():
                raise dropped_dispatch(backend.device)
            added = reached - summary["reached"]
            summary["reached"] = reached
            summary["distance_sum"] += level * added
            summary["iterations"][live] = level
            summary["converged"] |= live & (added == 0) & is_still & (level > 0)
            live &= ~summary["converged"] & (level != shared.max_iters) & (hits != (len(shared.targets) or -1))
            schedule, level = later_level, level + 1

        if answers.table is not None and self._has_table:
            stored = backend.download(self._memory["table"], np.int32, answers.table.size).reshape(answers.table.shape)
            answers.table[:] = stored if self._table == "reached" else stored - 1
        elif answers.table is not None:
            rows = backend.download(self._memory["seen"], np.uint8, 4 * self._words * graph.node_count).reshape(
                -1, 4 * self._words
            )
            answers.table[:] = np.unpackbits(rows.T.copy(), axis=0, count=count, bitorder="little")
        answers.unfinished = np.flatnonzero(live).tolist() + self._apart
        return answers

    def _is_slower(self, level: int, live: int) -> bool:
        """Whether single searches would be faster. A level here costs a round trip and a full pass, however thin."""
        size = self._product.place_count * self._words + self._graph.arc_count * len(self._product.moves)
        return level >= _DEEP and live < 64 + size // (5_000 if self._backend.on_cpu else 500_000)

    @property
    def _has_table(self) -> bool:
        return len(self._shared.targets) > 0 or self._table == "levels"

    def _schedules(self) -> tuple[Schedule, Schedule]:
        """Allocate the buffers, and give the schedules of level 0 and of each later level."""
        shared, queries, backend, graph, words = self._shared, self._queries, self._backend, self._graph, self._words
        product, memory, avoided = self._product, self._memory, self._avoided()
        row_words, has_states = words * (product.place_count + 1), product.state_count > 1
        permits = move_table(product) if has_states else self._permits().ravel()
        memory["state"] = backend.upload(np.pad(permits, (_COUNTER_WORDS + _HEADER_WORDS, -len(permits) % 4)))
        memory |= {name: backend.allocate(U32, row_words) for name in ("seen", "next")}
        memory["changed"] = backend.allocate(U32, ceil_div(product.place_count, 32))
        memory |= {"offsets": graph.offsets, "targets": graph.targets, "classes": graph.classes}
        # A binding that a kernel does not read still needs a buffer.
        memory["blocked"] = backend.allocate(U32, row_words) if avoided else memory["seen"]
        memory["table"] = backend.allocate(U32, len(queries) * column_count(shared) if self._has_table else 0)
        memory["columns"] = memory["next"]
        if len(shared.targets):
            positions = np.full(graph.node_count, -1, np.int32)
            positions[shared.targets] = np.arange(len(shared.targets))
            memory["columns"] = backend.upload(positions)

        owners = np.repeat(np.arange(len(queries)), np.diff(queries.starts))
        start = [Clear("clear", (self._number(name),)) for name in ("seen", "table")]
        starts = product.route.automaton.starts
        seeds = self._entries(product.route.places(queries.seeds, starts), np.tile(owners, len(starts)))
        fills = self._fill("next", [seeds])
        fills += self._fill("blocked", avoided) if avoided else []
        gather_source = source(
            ("common", "batch", "arcs", "moves", "gather"),
            CUTS_LOOPS=False,
            WORDS=words,
            SPAN=SPAN,
            CLASS_BITS=graph.class_bits,
            FILTERS=permits.size > 4,
            BY_TABLE=by_table(product),
            STATES=has_states,
            HAS_AVOID=bool(avoided),
        )
        tally_source = source(
            ("common", "batch", "tally"),
            CUTS_LOOPS=False,
            WORDS=words,
            HAS_TARGETS=len(shared.targets) > 0,
            STATES=has_states,
            HAS_TABLE=self._has_table,
        )
        tiles = product.place_count // 512 + 1
        gather = Dispatch(
            "gather",
            Shader(gather_source, "wrwrrrrr"),
            (*grid_over(graph.span_count * words // 4)[:2], product.state_count),
            tuple(map(self._number, ("state", "seen", "next", "changed", "blocked", "offsets", "targets", "classes"))),
        )
        tally = Dispatch(
            "tally",
            Shader(tally_source, "wwrwrw"),
            (min(tiles, max(WORKGROUPS, tiles // 16)), 1, 1),
            tuple(map(self._number, ("state", "seen", "next", "changed", "columns", "table"))),
        )
        return _shared(tuple(memory), (*start, *fills, tally)), _shared(tuple(memory), (gather, tally))

    def _number(self, name: str) -> int:
        return list(self._memory).index(name)

    def _permits(self) -> NDArray[np.uint32]:
        """For each class, or each bit of a mask, the queries that may cross. One unused vec4 if all may cross all."""
        shared, count, allowing = self._product.moves[0], len(self._queries), self._product.stored.allowing
        chosen = (at for at, options in self._own.items() if "allowed" in options)
        own = {at: allowing(self._queries.one(self._shared, at).kinds) for at in chosen}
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
        own = {at: options["avoid"] for at, options in self._own.items() if "avoid" in options}
        words = (self._product.avoid[:, None] * self._words + np.arange(self._words, dtype=np.uint32)).ravel()
        bits = np.tile(self._all_but(own, len(self._queries)), len(self._product.avoid))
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

    def _fill(self, name: str, parts: list[NDArray[np.uint32]]) -> list[Step]:
        """The steps that leave a buffer of rows with just these entries' bits."""
        entries, rows, most = np.concatenate(parts), self._number(name), self._backend.device.limits.binding_bytes // 8
        steps: list[Step] = [Clear("clear", (rows,))]
        for first in range(0, len(entries), most):
            piece = entries[first : first + most]
            self._memory[f"{name} from {first}"] = self._backend.upload(piece)
            buffers = len(self._memory) - 1, rows
            steps.append(
                Dispatch("scatter", Shader(source(("scatter",)), "rw"), grid_over(len(piece)), buffers, (len(piece),))
            )
        return steps
