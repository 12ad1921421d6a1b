"""A graph on a device, and the kernels that read it."""

from functools import cache, cached_property
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyrelab.ir.index import ceil_div
from vyrelab.ir.limits import Limits
from vyrelab.ir.types import U32
from vyrelab.runtime.backend import Backend
from vyrelab.runtime.caches import GRAPHS
from vyrelab.runtime.schedule import Dispatch, Schedule, Shader
from vyrelab.traversal.arcs import Arcs, Words

SPAN = 256  # the most arcs that a pull scans as one piece of work
QUAD_DEGREE = 32  # a push lists the arcs of nodes up to this degree in quads, and of others in pieces
PIECE = 128  # four arcs for each of 32 invocations
_MAX_ARCS = 1 << 30  # a quad keeps its first arc in 30 bits
WORKGROUPS = 1056  # fills an H100; a smaller GPU runs them in turns


class Resident:
    """The arrays that arcs.wgsl reads. They never change, and no query uploads them again."""

    def __init__(self, backend: Backend, graph: Arcs) -> None:
        self.backend, self.node_count, self.arc_count = backend, graph.node_count, graph.arc_count
        degrees = np.diff(graph.offsets)
        spans = _further_spans(graph.offsets, degrees)
        self.span_count = self.node_count + len(spans)
        self.work_words = _work_words(degrees)
        self.offsets = backend.upload(np.concatenate([graph.offsets, spans.ravel()]))
        self.targets = backend.upload(graph.targets)
        self.nbytes = self.offsets.nbytes + self.targets.nbytes + 4 * self.node_count
        # Wide kernels stride over their work. A small graph gets a small grid, which is cheaper to start.
        share = 1 << 17 if backend.on_cpu else 1024
        self.grid = min(WORKGROUPS, 1 + (self.node_count + self.arc_count) // share), 1, 1
        self.has_pulled = False

        classes = graph.classes
        self.class_bits, self.classes, self._kinds_present, self._has_empty_mask = 0, self.targets, 1, False
        if classes is not None and len(classes):
            self._kinds_present, self._has_empty_mask = int(np.bitwise_or.reduce(classes)), not classes.all()
            packed_type = np.min_scalar_type(self._kinds_present)
            packed = np.zeros(ceil_div(len(classes), 4) * 4, packed_type)
            packed[: len(classes)] = classes
            self.class_bits, self.classes = 8 * packed_type.itemsize, backend.upload(packed)
            self.nbytes += self.classes.nbytes

    def filters(self, allowed: int | NDArray[np.bool_]) -> bool:
        """Whether some arc is not allowed. If all are, the kernels need not read the classes."""
        if isinstance(allowed, int):
            return self._has_empty_mask or bool(self._kinds_present & ~allowed)
        return not allowed.all()

    @cached_property
    def hints(self) -> Any:
        """For each node, the in-neighbour that a pull tries first."""
        hints = self.backend.allocate(U32, self.node_count)
        shader = Shader(source(("common", "hints"), CUTS_LOOPS=False), "rrw")
        dispatch = Dispatch("hints", shader, grid_over(hints.nbytes // U32.size), (0, 1, 2), (self.node_count,))
        self.backend.run(Schedule(("offsets", "targets", "hints"), (dispatch,)), [self.offsets, self.targets, hints])
        return hints


def resident(backend: Backend, graph: Arcs) -> Resident:
    found: Resident = GRAPHS.get((backend, graph.fingerprint), lambda: Resident(backend, graph))
    return found


def too_large(graph: Arcs, limits: Limits) -> str | None:
    """The limit that the graph passes, in either direction, if any."""
    nodes, arcs = graph.node_count, graph.arc_count
    largest = 4 * max(arcs, nodes + 1 + 2 * (arcs // SPAN))  # the targets, or the offsets with the further spans
    if arcs > _MAX_ARCS:
        return f"the graph has {arcs:,} arcs, and the kernels take {_MAX_ARCS:,}"
    if largest > limits.binding_bytes:
        return f"the graph needs a buffer of {largest:,} bytes, and a binding holds {limits.binding_bytes:,}"
    return None


@cache
def source(files: tuple[str, ...], **constants: int | bool) -> str:
    """The WGSL of a kernel: its constants, then its files."""
    lines = [
        f"const {name} = {str(value).lower() if isinstance(value, bool) else f'{value}u'};"
        for name, value in constants.items()
    ]
    folder = resources.files(__package__)
    return "\n".join([*lines, *((folder / f"{name}.wgsl").read_text("utf-8") for name in files)])


def grid_over(invocations: int) -> tuple[int, int, int]:
    """Workgroups of 256 for an invocation per item, folded to stay under 65,535 along an axis."""
    groups = max(1, ceil_div(invocations, 256))
    rows = ceil_div(groups, 65535)
    return ceil_div(groups, rows), rows, 1


def bit_words(flags: NDArray[np.bool_]) -> Words:
    """Pack the last axis into words, the first flag in the lowest bit."""
    padding = [(0, 0)] * (flags.ndim - 1) + [(0, -flags.shape[-1] % 32)]
    return np.packbits(np.ascontiguousarray(np.pad(flags, padding)), axis=-1, bitorder="little").view(np.uint32)


def _further_spans(offsets: Words, degrees: NDArray[Any]) -> Words:
    """A row of node and first arc for each span but a node's first."""
    hubs = np.flatnonzero(degrees > SPAN)
    counts = (degrees[hubs].astype(np.intp) - 1) // SPAN
    nodes = np.repeat(hubs, counts)
    ranks = np.arange(1, len(nodes) + 1) - np.repeat(counts.cumsum() - counts, counts)
    return np.column_stack([nodes, offsets[nodes] + SPAN * ranks]).astype(np.uint32)


def _work_words(degrees: NDArray[Any]) -> int:
    """The words in the work list of a frontier that holds every node. Never more than the arcs."""
    words = np.where(degrees <= QUAD_DEGREE, (degrees + 3) // 4, (degrees + (PIECE - 1)) // PIECE * 2)
    return int(words.sum(dtype=np.int64))
