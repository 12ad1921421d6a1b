"""The programs of the launch plans, as strategies of `bfs`."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from vyrelab.codegen.launches import Launches, split
from vyrelab.ir.index import ceil_div
from vyrelab.ir.program import Kernel, Program
from vyrelab.ir.types import U32
from vyrelab.runtime.backend import Backend, Run, Stopwatch, check_all, dropped_dispatch
from vyrelab.runtime.caches import GRAPHS, Cache
from vyrelab.runtime.schedule import Clear, Flag, Schedule, ScheduleBuilder
from vyrelab.traversal import reference
from vyrelab.traversal.arcs import ALL_KINDS, Allowed, Arcs, Words
from vyrelab.traversal.product import Product
from vyrelab.traversal.query import Levels, Outcome
from vyrelab.traversal.vyre import programs
from vyrelab.traversal.vyre.launch_plans import MAX_HISTORY, ForwardOrChangedPlan, PersistentBfsPlan, StaticInputKey

_FIRST_PASSES = 8
_SCHEDULES: Cache[Schedule] = Cache("traversal programs", 256)
_INPUT_KEYS: WeakKeyDictionary[Arcs, StaticInputKey] = WeakKeyDictionary()


def primitive_search(product: Product, backend: Backend, stopwatch: Stopwatch | None = None) -> Outcome:
    """Search with "persistent" or "forward_or_changed".

    For the second, `max_iters` counts passes and `targets` are checked now and then, so a search that either one ends
    may have gone further than that many levels. All that it reaches is given level 0.
    """
    search = _PrimitiveSearch(product, backend, stopwatch)
    levels, fruitful, converged = search.persistent() if product.strategy == "persistent" else search.forward()
    iterations = fruitful + 1 if converged else fruitful
    sizes, strategies = np.bincount(levels[levels >= 0], minlength=1), np.broadcast_to(product.strategy, iterations)
    edges = partial(reference.edges_by_level, product, levels)
    return Outcome(backend.device, sizes, strategies, edges, lambda: levels, converged)


def _edge_arrays(arcs: Arcs) -> dict[str, Words]:
    return {"edge_offsets": arcs.offsets, "edge_targets": arcs.targets, "edge_kind_mask": arcs.classes_or_ones()}


def _input_key(arcs: Arcs) -> StaticInputKey:
    """The key of one plan for all searches of a graph, so that another mask, depth or strategy uploads nothing."""
    if arcs not in _INPUT_KEYS:
        plan = ForwardOrChangedPlan(arcs.node_count, arcs.arc_count, ALL_KINDS, MAX_HISTORY)
        _INPUT_KEYS[arcs] = plan.static_input_key(*_edge_arrays(arcs).values())
    return _INPUT_KEYS[arcs]


class _Edges:
    """A graph on a device, a word to each target and each mask, as the plans lay it out."""

    def __init__(self, backend: Backend, arcs: Arcs) -> None:
        self.memory = {name: backend.upload(array) for name, array in _edge_arrays(arcs).items()}
        self.nbytes = sum(each.nbytes for each in self.memory.values())


class _PrimitiveSearch:
    """One run of a query. Each strategy gives the levels, the steps that added a node, and whether it converged."""

    def __init__(self, product: Product, backend: Backend, stopwatch: Stopwatch | None) -> None:
        self.product, self.backend, self.stopwatch = product, backend, stopwatch
        arcs = product.arcs
        self.node_count = arcs.node_count
        edges = GRAPHS.get((backend, _input_key(arcs)), lambda: _Edges(backend, arcs))
        self.memory: dict[str, Any] = {**edges.memory, "avoid": backend.upload(self.bitset(product.avoid))}
        self.sizes = arcs.node_count, arcs.arc_count, self.mask_for(product.moves[0].allowed)
        self.missing = np.setdiff1d(product.targets, product.seeds)
        self.limit = arcs.node_count + 1  # each step but the last adds a node
        if len(product.targets) and not len(self.missing):
            self.limit = 0
        elif product.max_iters is not None:
            self.limit = min(self.limit, product.max_iters)

    def persistent(self) -> tuple[Levels, int, bool]:
        product, plan = self.product, PersistentBfsPlan(*self.sizes, self.limit)
        visited, progress = self.bitset(product.seeds), np.zeros(programs.OVER + 1, np.uint32)
        progress[programs.WANTED] = len(self.missing)
        state = {"visited": visited, "current": visited & ~self.bitset(product.avoid), "found": np.zeros_like(visited)}
        state |= {"targets": self.bitset(self.missing), "progress": progress}
        self.memory |= {name: self.backend.upload(array) for name, array in state.items()}
        self.memory["levels"] = self.backend.allocate(U32, self.node_count)

        def build(builder: ScheduleBuilder) -> None:
            builder.steps.append(Clear("clear", (builder.numbers["levels"],)))
            over = Flag(builder.numbers["progress"], programs.OVER)
            kernel = self.kernel(plan, programs.persistent_steps, self.limit)
            builder.add_kernel(kernel, "expand", "advance", until=over)

        progress = self.run(plan.program_cache_key(self.backend.device.features), build).watched
        depth = int(progress[programs.DEPTH])
        if not progress[programs.OVER] and depth < self.limit - 1:  # the device sees the end one step late
            raise dropped_dispatch(self.backend.device)
        converged = not progress[programs.STOP] and depth < self.limit
        levels = self.backend.download(self.memory["levels"], np.int32, self.node_count)
        levels[levels == 0] = -1
        levels[product.seeds] = 0
        return levels, depth, converged

    def forward(self) -> tuple[Levels, int, bool]:
        # The plan has a flag for each of up to 64 passes. Runs of them start short, as passes past the end are wasted.
        plan, backend = ForwardOrChangedPlan(*self.sizes, MAX_HISTORY), self.backend
        self.memory["frontier"] = frontier = backend.upload(self.bitset(self.product.seeds))
        self.memory["changed"] = changed = backend.allocate(U32, plan.changed_words)

        def build(count: int, builder: ScheduleBuilder) -> None:
            builder.steps.append(Clear("clear", (builder.numbers["changed"],)))
            builder.add_kernel(self.kernel(plan, programs.forward_passes, plan.changed_words, count), "forward")

        def reached() -> NDArray[np.bool_]:
            words = backend.download(frontier, np.uint32, plan.frontier_words)
            return np.unpackbits(words.view(np.uint8), count=self.node_count, bitorder="little").view(bool)

        count, fruitful, converged = _FIRST_PASSES, 0, False
        while (count := min(count, plan.changed_words, self.limit - fruitful)) and not converged:
            self.run((plan.program_key, count), partial(build, count))
            flags = backend.download(changed, np.uint32, count)
            count, fruitful, converged = 2 * count, fruitful + int(flags.sum()), not flags.all()
            if len(self.missing) and reached()[self.missing].all():
                break
        return np.where(reached(), np.int32(0), np.int32(-1)), fruitful, converged

    def mask_for(self, allowed: Allowed) -> int:
        """The mask to search with. Past 32 kinds, each arc first gets a mask of 1 or 0."""
        if isinstance(allowed, int):
            return allowed
        arcs, memory = max(1, self.product.arcs.arc_count), self.memory
        memory["classes"], memory["allowed"] = memory["edge_kind_mask"], self.backend.upload(allowed.astype(np.uint32))
        memory["edge_kind_mask"] = memory["masks"] = self.backend.allocate(U32, arcs)

        def build(builder: ScheduleBuilder) -> None:
            grid = ceil_div(arcs, programs.WORKGROUP_SIZE), 1, 1
            builder.add_kernel(split(Kernel(programs.class_masks(arcs, len(allowed)), grid)), "masks")

        self.run(("masks", arcs, len(allowed)), build)
        return 1

    def kernel(
        self, plan: PersistentBfsPlan | ForwardOrChangedPlan, program: Callable[..., Program], *counts: int
    ) -> Launches:
        problem, grid = plan._problem, plan.dispatch_grid
        if self.backend.on_cpu:  # there an idle invocation costs as much as a busy one, so each takes a word of nodes
            problem = problem._replace(group=32)
            grid = ceil_div(problem.items, programs.WORKGROUP_SIZE), 1, 1
        return split(Kernel(program(problem, *counts), grid))

    def run(self, key: Hashable, build: Callable[[ScheduleBuilder], None]) -> Run:
        """Run the schedule that `build` writes over the memory so far. Equal keys share one."""

        def schedule() -> Schedule:
            builder = ScheduleBuilder(self.memory)
            build(builder)
            return builder.build()

        found = _SCHEDULES.get((key, self.backend.on_cpu, *self.memory), schedule)
        run = self.backend.run(found, list(self.memory.values()), self.stopwatch)
        check_all(run.doubts)
        return run

    def bitset(self, nodes: Words) -> Words:
        words = np.zeros(ceil_div(self.node_count, 32), np.uint32)
        np.bitwise_or.at(words, nodes >> 5, np.uint32(1) << (nodes & 31).astype(np.uint32))
        return words
