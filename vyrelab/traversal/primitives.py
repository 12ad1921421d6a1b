"""Running the programs of the launch plans as strategies of `bfs`, a bounded number of steps to a submission."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from vyrelab.ir.graph import Kernel
from vyrelab.runtime.buffers import Buffer
from vyrelab.runtime.caches import GRAPHS, Cache
from vyrelab.runtime.commands import Clear, Command, Dispatch
from vyrelab.runtime.devices import Device
from vyrelab.runtime.executable import Executable
from vyrelab.runtime.profile import KernelTime
from vyrelab.runtime.timing import time_spans, warm_up
from vyrelab.traversal import primitive_programs as programs
from vyrelab.traversal import reference
from vyrelab.traversal.arcs import U32
from vyrelab.traversal.csr import ALL_KINDS, CsrGraph
from vyrelab.traversal.launch_plans import MAX_HISTORY, ForwardOrChangedPlan, PersistentBfsPlan, StaticInputKey
from vyrelab.traversal.query import Levels, Outcome, Query

if TYPE_CHECKING:
    from vyrelab.runtime.gpu import Gpu

_FIRST_STEPS = 8
_MOST_STEPS = 256
_JOBS = {
    "expand": "frontier to its successors",
    "advance": "new nodes to the frontier and to levels",
    "forward": "successors into the frontier, in place",
    "masks": "allowed kinds to a mask for each arc",
    "clear": "reset flags",
}
_EXECUTABLES: Cache[Executable] = Cache("traversal programs", 256)
_INPUT_KEYS: WeakKeyDictionary[CsrGraph, StaticInputKey] = WeakKeyDictionary()


def kernel_times(query: Query, device: Device, samples: int) -> tuple[KernelTime, ...]:
    warm_up(device, lambda: PrimitiveSearch(query, device).run())
    runs: list[dict[str, list[float]]] = []
    for _ in range(samples):
        runs.append(defaultdict(list))
        PrimitiveSearch(query, device, runs[-1]).run()
    # Passes in place race, so their number can differ between runs. `calls` is that of the first.
    return tuple(
        KernelTime(name, _JOBS[name], len(runs[0][name]), tuple(sum(r[name]) for r in runs)) for name in runs[0]
    )


def _edge_arrays(graph: CsrGraph) -> dict[str, U32]:
    kinds = graph.kind_masks if graph._edge_classes is None else graph._edge_classes
    return {"edge_offsets": graph.offsets, "edge_targets": graph.targets, "edge_kind_mask": kinds}


def _input_key(graph: CsrGraph) -> StaticInputKey:
    """Taken from one plan for all searches of a graph, so that another mask, depth or strategy uploads nothing."""
    if graph not in _INPUT_KEYS:
        plan = ForwardOrChangedPlan(graph.node_count, graph.edge_count, ALL_KINDS, MAX_HISTORY)
        _INPUT_KEYS[graph] = plan.static_input_key(*_edge_arrays(graph).values())
    return _INPUT_KEYS[graph]


class _Edges:
    """A graph on a device, a word to each target and each mask, as the plans lay it out."""

    def __init__(self, gpu: Gpu, graph: CsrGraph) -> None:
        self.buffers = {name: gpu.upload(array) for name, array in _edge_arrays(graph).items()}
        self.nbytes = sum(buffer.nbytes for buffer in self.buffers.values())


class PrimitiveSearch:
    """One run of a query. Given `times`, it adds the milliseconds of each command under the command's name.

    For "forward_or_changed", `max_iters` counts passes and `targets` are checked between submissions, so a search
    that either one ends may have gone further than that many levels. All that it reaches is given level 0.
    """

    def __init__(self, query: Query, device: Device, times: dict[str, list[float]] | None = None) -> None:
        self.query, self.device, self.gpu, self.times = query, device, device._gpu, times
        graph = query.graph
        self.node_count = graph.node_count
        edges = GRAPHS.get((self.gpu, _input_key(graph)), lambda: _Edges(self.gpu, graph))
        self.buffers: dict[str, Buffer] = {**edges.buffers, "avoid": self.gpu.upload(self.bitset(query.avoid))}
        self.sizes = graph.node_count, graph.edge_count, self.mask_for(query.allowed)
        self.missing = np.setdiff1d(query.targets, query.seeds)
        self.limit = 0 if len(query.targets) and not len(self.missing) else query.max_iters

    def run(self) -> Outcome:
        query = self.query
        levels, iterations, converged = (
            self.persistent() if query.strategy == "persistent" else self.forward_or_changed()
        )
        sizes, strategies = np.bincount(levels[levels >= 0], minlength=1), np.broadcast_to(query.strategy, iterations)
        edges = partial(reference.edges_by_level, query, levels)
        return Outcome(self.device, sizes, strategies, edges, lambda: levels, converged)

    def persistent(self) -> tuple[Levels, int, bool]:
        query, gpu = self.query, self.gpu
        visited, progress = self.bitset(query.seeds), np.zeros(programs.PROGRESS_WORDS, np.uint32)
        progress[programs.WANTED] = len(self.missing)
        state = {"visited": visited, "current": visited & ~self.bitset(query.avoid), "found": 0 * visited}
        state |= {"targets": self.bitset(self.missing), "progress": progress}
        self.buffers |= {name: gpu.upload(array) for name, array in state.items()}
        self.buffers["levels"] = gpu.buffer(4 * self.node_count)
        self.submit([Clear("clear", self.buffers["levels"])])
        depth, converged = 0, False
        for count in self.chunks(_MOST_STEPS):
            plan = PersistentBfsPlan(*self.sizes, count)
            gpu.write(self.buffers["progress"], np.array([depth], np.uint32), 4 * programs.BASE)
            steps = self.executable(
                plan.program_cache_key(self.device.features), plan, programs.persistent_steps, count
            )
            self.launch(steps, self.buffers, "expand", "advance")
            progress = gpu.read(self.buffers["progress"], np.uint32, len(progress))
            before, depth = depth, int(progress[programs.DEPTH])
            if progress[programs.STOP] or (converged := depth < before + count):
                break
        levels = gpu.read(self.buffers["levels"], np.int32, self.node_count)
        levels[levels == 0] = -1
        levels[query.seeds] = 0
        return levels, depth + converged, converged

    def forward_or_changed(self) -> tuple[Levels, int, bool]:
        plan, gpu = ForwardOrChangedPlan(*self.sizes, MAX_HISTORY), self.gpu
        frontier, changed = gpu.upload(self.bitset(self.query.seeds)), gpu.buffer(4 * plan.changed_words)
        buffers = self.buffers | {"frontier": frontier, "changed": changed}

        def reached() -> NDArray[np.bool_]:
            words = gpu.read(frontier, np.uint32, plan.frontier_words)
            return np.unpackbits(words.view(np.uint8), count=self.node_count, bitorder="little").view(bool)

        fruitful, converged = 0, False
        for count in self.chunks(plan.changed_words):
            self.submit([Clear("clear", changed)])
            passes = self.executable(
                (plan.program_key, count), plan, programs.forward_passes, plan.changed_words, count
            )
            self.launch(passes, buffers, "forward")
            flags = gpu.read(changed, np.uint32, count)
            fruitful, converged = fruitful + int(flags.sum()), not flags.all()
            if converged or (len(self.missing) and reached()[self.missing].all()):
                break
        return reached().astype(np.int32) - 1, fruitful + converged, converged

    def executable(
        self, key: Hashable, plan: PersistentBfsPlan | ForwardOrChangedPlan, build: Callable[..., Any], *counts: int
    ) -> Executable:
        problem, grid = plan._problem, plan.dispatch_grid
        if self.gpu.software:  # there an idle invocation costs as much as a busy one, so each takes a word of nodes
            problem = problem._replace(group=32)
            grid = -(-problem.items // programs.WORKGROUP_SIZE), 1, 1
        return _EXECUTABLES.get((key, problem.group), lambda: Executable(Kernel(build(problem, *counts), grid)))

    def chunks(self, most: int) -> Iterator[int]:
        """Short at first, as steps past the end are wasted. Every length uses the same shaders."""
        count, done = _FIRST_STEPS, 0
        while done != self.limit:
            count = count if self.limit is None else min(count, self.limit - done)
            yield count
            count, done = min(2 * count, most), done + count

    def mask_for(self, allowed: int | NDArray[np.bool_]) -> int:
        if isinstance(allowed, int):
            return allowed
        arcs, size = max(1, self.query.graph.edge_count), programs.WORKGROUP_SIZE
        look_up = _EXECUTABLES.get(
            ("masks", arcs, len(allowed)),
            lambda: Executable(Kernel(programs.class_masks(arcs, len(allowed)), (-(-arcs // size), 1, 1))),
        )
        buffers = {"classes": self.buffers["edge_kind_mask"], "allowed": self.gpu.upload(allowed.astype(np.uint32))}
        self.buffers["edge_kind_mask"] = buffers["masks"] = self.gpu.buffer(4 * arcs)
        self.launch(look_up, buffers, "masks")
        return 1

    def bitset(self, nodes: U32) -> U32:
        words = np.zeros(-(-self.node_count // 32), np.uint32)
        np.bitwise_or.at(words, nodes >> 5, np.uint32(1) << (nodes & 31).astype(np.uint32))
        return words

    def launch(self, executable: Executable, buffers: Mapping[str, Buffer], *names: str) -> None:
        """`names` are those of the dispatches, in turn."""
        commands, faults = executable.commands(self.device, buffers)
        turns = itertools.cycle(names)
        self.submit([each._replace(name=next(turns) if isinstance(each, Dispatch) else "clear") for each in commands])
        if faults:
            faults.check()

    def submit(self, commands: Sequence[Command]) -> None:
        if self.times is None:
            self.gpu.submit(commands)
            return
        for command, ms in zip(commands, time_spans(self.device, [[each] for each in commands]), strict=True):
            self.times[command.name].append(ms)
