"""A graph on a device, and the kernels that read it."""

from functools import cache, cached_property, lru_cache
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyrelab.codegen.effort import BYTE_EFFORT
from vyrelab.ir import syntax as ir
from vyrelab.ir.index import ceil_div
from vyrelab.ir.limits import Limits
from vyrelab.ir.types import U32
from vyrelab.runtime.backend import Backend, dropped_dispatch
from vyrelab.runtime.caches import GRAPHS
from vyrelab.runtime.schedule import Clear, Dispatch, Repeat, Schedule, Shader
from vyrelab.traversal.arcs import Allowed, Arcs, Words
from vyrelab.traversal.product import Product

SPAN = 256  # the most arcs that a pull scans as one piece of work
QUAD_DEGREE = 32  # a push lists the arcs of nodes up to this degree in quads, and of others in pieces
PIECE = 128  # four arcs for each of 32 invocations
_MAX_ARCS = 1 << 30  # a quad keeps its first arc in 30 bits
WORKGROUPS = 1056  # fills an H100; a smaller GPU runs them in turns
ARC_EFFORT = 8 * BYTE_EFFORT  # its target, and a word of a bitset
_SLICE = 1 << 18  # the spans in one dispatch over every arc, which keeps it short on a slow GPU
_CLEAR = Schedule(("memory",), (Clear("clear", (0,)),))


class Classes(NamedTuple):
    """The classes of a graph's arcs on a device: `bits` wide, or 0 if it has none. `present` is their union."""

    memory: Any
    bits: int = 0
    present: int = 1
    has_empty_mask: bool = False


class Resident:
    """The arrays that arcs.wgsl reads. They never change, and no query uploads them again."""

    def __init__(self, backend: Backend, offsets: Words, targets: Any, classes: Classes) -> None:
        self.backend, self.node_count, self.arc_count = backend, len(offsets) - 1, int(offsets[-1])
        self._degrees, self._classes = np.diff(offsets), classes
        spans = _further_spans(offsets, self._degrees)
        self.span_count = self.node_count + len(spans)
        self.offsets, self.targets = backend.upload(np.concatenate([offsets, spans.ravel()])), targets
        self.classes, self.class_bits = classes.memory, classes.bits
        self.nbytes = self.offsets.nbytes + targets.nbytes + 4 * self.node_count + self.arc_count * classes.bits // 8
        self.has_pulled = False
        self.last_setup: Any = None  # see search_setup.py

    @cached_property
    def work_words(self) -> int:
        """The words in the work list of a frontier that holds every node. Never more than the arcs."""
        high = self._degrees[self._degrees > QUAD_DEGREE].astype(np.int64)
        quads = ((self._degrees + 3) >> 2).sum(dtype=np.int64) - ((high + 3) >> 2).sum()
        return int(quads + 2 * ((high + (PIECE - 1)) // PIECE).sum())

    def grid(self, moves: int) -> tuple[int, int, int]:
        """Wide kernels stride over their work. A small graph gets a small grid, which is cheaper to start."""
        share = 1 << 17 if self.backend.on_cpu else 1024
        return min(WORKGROUPS, 1 + moves * (self.node_count + self.arc_count) // share), 1, 1

    def filters(self, allowed: Allowed) -> bool:
        """Whether some arc is not allowed. If all are, the kernels need not read the classes."""
        if isinstance(allowed, int):
            return self._classes.has_empty_mask or bool(self._classes.present & ~allowed)
        return not allowed.all()

    @cached_property
    def hints(self) -> Any:
        """For each node, the in-neighbour that a pull tries first."""
        hints = self.backend.allocate(U32, self.node_count)
        shader = Shader(source(("common", "hints"), CUTS_LOOPS=False), "rrw")
        dispatch = Dispatch("hints", shader, grid_over(hints.nbytes // U32.size), (0, 1, 2), (self.node_count,))
        self.backend.run(Schedule(("offsets", "targets", "hints"), (dispatch,)), [self.offsets, self.targets, hints])
        return hints

    def for_each_arc(
        self, files: tuple[str, ...], access: str, memory: list[Any], passes: int = 1, **constants: int | bool
    ) -> None:
        """Run a kernel that builds on each_arc.wgsl, with its own buffers."""
        backend, slices = self.backend, passes * ceil_div(self.span_count, _SLICE)
        lanes = 1 if backend.on_cpu else 8
        constants |= {"CUTS_LOOPS": False, "SPAN": SPAN, "SLICE": _SLICE, "LANES": lanes, "CLASS_BITS": self.class_bits}
        shader = Shader(source(("common", "arcs", "each_arc", *files), **constants), f"wrrr{access}")
        progress = backend.upload(np.array([self.node_count, self.span_count, 0], np.uint32))
        grid = grid_over(lanes * min(_SLICE, 1 << self.span_count.bit_length()))
        given = [progress, self.offsets, self.targets, self.classes, *memory]
        backend.run(_in_slices(files[-1], shader, grid, slices), given)
        if backend.download(progress, np.uint32, 3)[2] != slices:
            raise dropped_dispatch(backend.device)

    def turned(self) -> "Resident":
        """Every arc turned round, on the device. The arcs of a node come in no fixed order."""
        backend, count = self.backend, self.node_count
        targets = backend.allocate(U32, self.arc_count)
        classes = zeros(backend, ceil_div(self.arc_count * self.class_bits, 32))
        counts, offsets = zeros(backend, count), np.zeros(count + 1, np.uint32)
        self.for_each_arc(("turn",), "www", [counts, targets, classes], COUNTS=True)
        np.cumsum(backend.download(counts, np.uint32, count), out=offsets[1:])
        backend.write(counts, offsets[:-1])
        self.for_each_arc(("turn",), "www", [counts, targets, classes], COUNTS=False)
        return Resident(backend, offsets, targets, self._classes._replace(memory=classes))


def resident(backend: Backend, product: Product, against: bool = False) -> Resident:
    """The arcs that a search follows, on the device, or with `against` the same turned round."""
    arcs = product.stored
    stored: Resident = GRAPHS.get((backend, arcs.fingerprint), lambda: _uploaded(backend, arcs))
    if product.turned == against or not product.graph.directed or not arcs.arc_count:
        return stored
    turned: Resident = GRAPHS.get((backend, arcs.fingerprint, "turned"), stored.turned)
    return turned


def _uploaded(backend: Backend, graph: Arcs) -> Resident:
    targets, classes = backend.upload(graph.targets), graph.classes
    if classes is None or not len(classes):
        return Resident(backend, graph.offsets, targets, Classes(targets))  # an unread binding still needs a buffer
    present = int(np.bitwise_or.reduce(classes))
    packed = np.zeros(ceil_div(len(classes), 4) * 4, np.min_scalar_type(present))
    packed[: len(classes)] = classes
    on_device = Classes(backend.upload(packed), 8 * packed.itemsize, present, not classes.all())
    return Resident(backend, graph.offsets, targets, on_device)


def zeros(backend: Backend, words: int) -> Any:
    memory = backend.allocate(U32, words)
    backend.run(_CLEAR, [memory])
    return memory


@lru_cache(maxsize=64)
def _in_slices(name: str, shader: Shader, grid: tuple[int, int, int], slices: int) -> Schedule:
    buffers = tuple(range(len(shader.access)))
    dispatch = Dispatch(name, shader, grid, buffers, ("slice",), effort=_SLICE * 32 * ARC_EFFORT)
    return Schedule(tuple(map(str, buffers)), (Repeat((dispatch,), ir.u32(slices), counter="slice"),))


def too_large(product: Product, limits: Limits) -> str | None:
    """The limit that the search passes, in either direction, if any."""
    nodes, arcs, states = product.graph.node_count, product.graph.edge_count, product.state_count
    if arcs * states > _MAX_ARCS:
        times = f" in each of {states} states" if states > 1 else ""
        return f"the graph has {arcs:,} arcs{times}, and the kernels take {_MAX_ARCS:,}"
    # The targets, the offsets with the further spans, the levels, and the work list.
    work = len(product.expanding) * min(arcs, arcs // 4 + nodes)
    largest = 4 * max(arcs, nodes + 1 + 2 * (arcs // SPAN), product.place_count, work)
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
