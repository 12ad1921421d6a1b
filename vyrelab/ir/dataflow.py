"""The members of a graph, and the index of how its values flow between its nodes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from vyrelab.errors import UnsupportedError
from vyrelab.forms import form_of
from vyrelab.ir.array_op import RESULT, ArrayOp
from vyrelab.ir.program import Kernel, Program
from vyrelab.ir.syntax import Extent, Source
from vyrelab.ir.types import DType, Typed

Lifetime = Literal["constant", "invocation", "output", "retained"]


@dataclass(frozen=True)
class Value(Typed):
    """An array of a graph. A constant with `data` was captured by a trace, and the caller does not pass it."""

    name: str
    dtype: DType
    shape: tuple[int | None, ...] | None
    lifetime: Lifetime
    succeeds: str | None = None
    data: NDArray[Any] | None = field(default=None, compare=False, repr=False)

    @cached_property
    def count(self) -> int | None:
        """The number of elements, if the shape is known."""
        if self.shape is None or None in self.shape:
            return None
        return math.prod(extent or 0 for extent in self.shape)

    @property
    def nbytes(self) -> int:
        return (self.count or 0) * self.dtype.size

    @property
    def signature(self) -> str:
        """The type and the shape, as in f32[8, 100]."""
        extents = "..." if self.shape is None else ", ".join("?" if n is None else str(n) for n in self.shape)
        return f"{self.dtype}[{extents}]"

    def __str__(self) -> str:
        return f"{self.name}: {self.signature}"


class Edge(NamedTuple):
    """A value passing from one node to another, as positions in the graph's nodes and values."""

    producer: int
    consumer: int
    value: int


@dataclass(frozen=True, eq=False)
class GraphLoop:
    """The ProgramGraph `body`, run `steps` times, or until a step leaves its bool output `until` true.

    `state` maps each input of the body that changes to the output that replaces it for the next step.
    """

    body: Any
    steps: int
    state: Mapping[str, str]
    until: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """A step of a graph: a kernel that was `written`, an array operation, `op`, that was traced, or a `loop`.

    `inputs` and `outputs` map the program's buffer names, or the inputs of a loop's body, to value names. A node from
    a file may have both a kernel and an operation.
    """

    name: str
    written: Kernel | None
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    op: ArrayOp | None = None
    source: Source | None = None
    loop: GraphLoop | None = None

    @property
    def kind(self) -> str:
        """The name of its operation, or "loop" or "kernel"."""
        return self.op.name if self.op else "loop" if self.loop else "kernel"

    @property
    def updated(self) -> str | None:
        """The value that a scatter starts from."""
        return self.inputs[RESULT] if self.op and self.op.target else None

    @cached_property
    def kernel(self) -> Kernel:
        """The program and its grid. An operation is lowered when this is first asked for."""
        if self.loop:
            raise UnsupportedError(f"{self.name} is a loop, and no one program.", "See the nodes of its .loop.body.")
        return self.written or form_of(self, "node_kernel")

    @property
    def program(self) -> Program:
        return self.kernel.program

    @property
    def grid(self) -> Extent:
        return self.kernel.grid

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_kernel" in state:  # a released pickle, whose operations also say how they are lowered
            kernel, op = state["_kernel"], state["op"]
            state = {name: state[name] for name in ("name", "inputs", "outputs", "source")}
            state["written"] = kernel if isinstance(kernel, Kernel) else None
            state["op"] = replace(op, kind="reduce") if op and op.kind == "matmul" else op
        vars(self).update(state)

    def __repr__(self) -> str:
        return f"<Node {self.name}: {', '.join(self.inputs.values())} -> {', '.join(self.outputs.values())}>"


class Dataflow:
    """Who makes and who reads each value. Nodes are given by position, and values by name."""

    def __init__(self, values: tuple[Value, ...], nodes: tuple[Node, ...]) -> None:
        self.values, self.nodes = values, nodes
        self.named = {value.name: value for value in values}
        self.value_ids = {value.name: position for position, value in enumerate(values)}
        self.node_ids = {node.name: position for position, node in enumerate(nodes)}
        self.producers = {name: position for position, node in enumerate(nodes) for name in node.outputs.values()}
        self.unproduced = tuple(value for value in values if value.name not in self.producers)
        self.consumers: dict[str, list[int]] = {value.name: [] for value in values}
        for position, node in enumerate(nodes):
            for name in dict.fromkeys(node.inputs.values()):
                self.consumers.setdefault(name, []).append(position)

    @cached_property
    def early_readers(self) -> list[tuple[int, int]]:
        """Pairs of a node that reads a value and a later one that updates it. In that order, it need not be copied."""
        updates = ((position, node.updated) for position, node in enumerate(self.nodes) if node.updated)
        last = ((position, self.consumers[name]) for position, name in updates if self.consumers[name][-1] == position)
        return [(reader, position) for position, readers in last for reader in readers[:-1]]
