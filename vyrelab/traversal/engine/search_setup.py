"""The schedule of a BFS on an adapter, and the state that it starts from. search.wgsl describes the method."""

from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from vyrelab.ir import syntax as ir
from vyrelab.ir.index import ceil_div
from vyrelab.runtime.schedule import Dispatch, Flag, Repeat, Schedule, Shader, Step
from vyrelab.traversal.engine.moves import by_table, move_table
from vyrelab.traversal.engine.resident import ARC_EFFORT, PIECE, QUAD_DEGREE, SPAN, Resident, grid_over, source
from vyrelab.traversal.product import Product
from vyrelab.traversal.query import NO_NODES

LOG_LEVELS = 4096  # the most levels between two visits of the host
_NARROW_EFFORT = 6 * 10**9  # its MOST_TURNS, each a wait for memory: 60 ms on a slow GPU
_WIDE_LEVELS = 5  # levels of push or pull in a round: enough for most small-world graphs

# These mirror the structs and constants of search.wgsl.
IDLE, PUSH, PULL, NARROW, NARROW_AGAIN = range(5)
STRATEGY_NAMES = np.array(["auto", "push", "pull", "narrow", "narrow"])
_FORCED = {"auto": IDLE, "push": PUSH, "pull": PULL, "narrow": NARROW}
FRONTIER_WORDS = 9
_START = [0] * (2 * FRONTIER_WORDS) + [0, 0, PUSH, IDLE, 0, 0, 0]  # as if a push had found the seeds
STATUS_AT = 3 * LOG_LEVELS
QUERY_AT = STATUS_AT + len(_START)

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


class Setup:
    """What the searches of a graph share if they differ only in which nodes they list.

    `header` is the state from STATUS_AT up to those lists, and `words` are the sizes of a search's own buffers.
    """

    def __init__(self, product: Product, graph: Resident, turned: Resident | None) -> None:
        variant, moves = _variant_for(product, graph), len(product.moves)
        table = move_table(product) if variant.STATES or by_table(product) else NO_NODES
        counts = len(product.seeds), len(product.avoid), len(product.targets)
        bitset_words, work_words = ceil_div(product.place_count, 32), graph.work_words * len(product.expanding)
        query_words = 1 << (len(table) + sum(counts) + 64).bit_length()  # few sizes, so that buffers are reused
        self.words = QUERY_AT + query_words, bitset_words, 4 * bitset_words, work_words, product.place_count
        self.last_level = product.place_count + 1 if product.max_iters is None else product.max_iters
        allowed = product.moves[0].allowed
        self.query = [  # the struct Query, after its last_level
            graph.node_count,
            graph.arc_count,
            turned.span_count if turned else 0,
            product.state_count,
            product.stride,
            product.place_count + graph.arc_count * len(product.expanding),
            min(moves, product.state_count),
            bitset_words,
            work_words,
            _FORCED[product.strategy],
            allowed if isinstance(allowed, int) else len(table) - ceil_div(len(allowed), 32),
            len(table),
            *counts,
            2,
        ]
        self.header = np.append(np.array([*_START, min(self.last_level, LOG_LEVELS), *self.query], np.uint32), table)
        grids = graph.grid(moves), turned.grid(moves) if turned else None
        schedule = partial(_schedule, variant, product.strategy, (graph.arc_count * moves).bit_length(), *grids)
        self.starting, self.resuming = schedule(grid_over(sum(counts))), schedule(None)


def setup_for(product: Product, graph: Resident, turned: Resident | None) -> Setup:
    """The setup of a search. The graph keeps its last, as making one takes a tenth as long as a fast search."""
    moves = move_table(product).tobytes() if by_table(product) else product.moves
    counts = product.state_count, len(product.seeds), len(product.avoid), len(product.targets)
    key = moves, counts, product.strategy, product.max_iters, turned is None
    if (last := graph.last_setup) is None or last[0] != key:
        last = graph.last_setup = key, Setup(product, graph, turned)
    setup: Setup = last[1]
    return setup


def _variant_for(product: Product, graph: Resident) -> _Variant:
    backend = graph.backend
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
    arc_bits: int,
    grid: ir.Extent,
    pull_grid: ir.Extent | None,
    seed_grid: ir.Extent | None,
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
    rounds = Repeat(one_round, ir.u32(LOG_LEVELS), until=Flag(_BUFFERS.index("state"), QUERY_AT - 1))
    return Schedule(_BUFFERS, (*start, *narrow, rounds))


@cache
def _source(name: str, variant: _Variant) -> str:
    files = ("common", "search", "moves", *_KERNELS[name][0], name)
    return source(files, **variant._asdict(), LOG_LEVELS=LOG_LEVELS, SPAN=SPAN, QUAD_DEGREE=QUAD_DEGREE, PIECE=PIECE)
