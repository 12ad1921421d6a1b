"""Program graphs: kernels, and the values that flow between them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from numpy.typing import NDArray

from vyrelab.ir.array_op import ArrayOp
from vyrelab.ir.program import Extent, Program, Source
from vyrelab.ir.trees import leaves
from vyrelab.ir.types import ELEMENT_BYTES
from vyrelab.render import shown_as
from vyrelab.render.wording import counted

if TYPE_CHECKING:
    import pandas as pd

    from vyrelab.files import PathLike

Lifetime = Literal["constant", "invocation", "output", "retained"]
MAX_NODES = 200_000
MAX_ELEMENTS = 2**31 - 1


@dataclass(frozen=True)
class Value:
    """An array. A constant with `data` was captured by a trace, and the caller does not pass it."""

    name: str
    dtype: str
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
        return (self.count or 0) * ELEMENT_BYTES

    def __str__(self) -> str:
        extents = "..." if self.shape is None else ", ".join("?" if n is None else str(n) for n in self.shape)
        return f"{self.name}: {self.dtype}[{extents}]"


class Kernel(NamedTuple):
    """A program and its workgroup counts."""

    program: Program
    grid: Extent


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """`inputs` and `outputs` map the program's buffer names to value names.

    A traced node also has its array operation, `op`, and its program is only built if someone asks for it.
    """

    name: str
    _kernel: Kernel | Callable[[], Kernel]
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    op: ArrayOp | None = None
    source: Source | None = None

    @cached_property
    def _built(self) -> Kernel:
        return self._kernel if isinstance(self._kernel, Kernel) else self._kernel()

    @property
    def program(self) -> Program:
        return self._built.program

    @property
    def grid(self) -> Extent:
        return self._built.grid

    def __repr__(self) -> str:
        return f"<Node {self.name}: {', '.join(self.inputs.values())} -> {', '.join(self.outputs.values())}>"


class Edge(NamedTuple):
    """Positions in the graph's nodes and values."""

    producer: int
    consumer: int
    value: int


@dataclass(frozen=True)
class Ref:
    """Stands for the value `name` in the structure that a traced function returned."""

    name: str


@dataclass(frozen=True, eq=False, repr=False)
class ProgramGraph:
    """Nodes in a valid order of execution. A position in `nodes` or `values` is that member's id.

    A traced graph also records what its function returned, as `result`, and in `writes` the output that replaces
    each argument that the function wrote into.

    >>> import numpy as np, vyrelab as vl
    >>> graph = vl.trace(lambda x: np.exp(x).sum(), np.ones(4, np.float32))
    >>> print(graph)
    invocation x: f32[4]
    exp_0: f32[4] = exp(x)
    output sum_1: f32[] = sum(exp_0)
    >>> vl.ProgramGraph.from_dict(graph.to_dict()) == graph
    True
    """

    values: tuple[Value, ...]
    nodes: tuple[Node, ...]
    name: str = "graph"
    result: Any = None
    writes: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def inputs(self) -> tuple[Value, ...]:
        """What a caller must pass, in order."""
        return tuple(v for v in self._unproduced if v.lifetime in ("constant", "invocation") and v.data is None)

    @cached_property
    def outputs(self) -> tuple[Value, ...]:
        """What a run returns: for a traced graph, in the order that the function returned them."""
        returned = [self._values[leaf.name] for leaf in leaves(self.result) if isinstance(leaf, Ref)]
        return tuple(dict.fromkeys(v for v in (*returned, *self.values) if v.lifetime == "output"))

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        """Every flow of a value from one node to another, sorted."""
        found = (
            Edge(producer, consumer, self._value_ids[name])
            for name, producer in self._producers.items()
            for consumer in self._consumers[name]
        )
        return tuple(sorted(found))

    @cached_property
    def _values(self) -> dict[str, Value]:
        return {value.name: value for value in self.values}

    @cached_property
    def _value_ids(self) -> dict[str, int]:
        return {value.name: position for position, value in enumerate(self.values)}

    @cached_property
    def _node_ids(self) -> dict[str, int]:
        return {node.name: position for position, node in enumerate(self.nodes)}

    @cached_property
    def _producers(self) -> dict[str, int]:
        return {name: position for position, node in enumerate(self.nodes) for name in node.outputs.values()}

    @cached_property
    def _consumers(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {value.name: [] for value in self.values}
        for position, node in enumerate(self.nodes):
            for name in dict.fromkeys(node.inputs.values()):
                found[name].append(position)
        return found

    @cached_property
    def _unproduced(self) -> tuple[Value, ...]:
        return tuple(value for value in self.values if value.name not in self._producers)

    def to_frame(self) -> pd.DataFrame:
        """A row per node."""
        import pandas as pd

        rows = [
            (
                n.name,
                n.op.name if n.op else "kernel",
                tuple(n.inputs.values()),
                tuple(n.outputs.values()),
                str(n.source or ""),
            )
            for n in self.nodes
        ]
        return pd.DataFrame(rows, columns=["node", "op", "inputs", "outputs", "source"])

    def to_dict(self) -> dict[str, Any]:
        """The JSON form."""
        from vyrelab.ir.json_form import graph_to_dict

        return graph_to_dict(self)

    @staticmethod
    def from_dict(data: dict[str, Any]) -> ProgramGraph:
        """Read the JSON form, checking each program and the dataflow."""
        from vyrelab.ir.json_form import graph_from_dict

        return graph_from_dict(data)

    def save(self, path: PathLike) -> None:
        """Write the JSON form. A failed save leaves an existing file as it was."""
        from vyrelab.ir.json_form import save_json

        save_json(self.to_dict(), path)

    @staticmethod
    def load(path: PathLike) -> ProgramGraph:
        """Read a file written by `save`."""
        from vyrelab.ir.json_form import load_json

        return ProgramGraph.from_dict(load_json(path))

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, ProgramGraph) and self.to_dict() == other.to_dict())

    def __hash__(self) -> int:
        return hash(self.values)

    def __str__(self) -> str:
        from vyrelab.ir.text import graph_text

        return graph_text(self)

    def __repr__(self) -> str:
        ends = f"{len(self.inputs)} in, {len(self.outputs)} out"
        return f"<ProgramGraph {self.name}: {counted(len(self.nodes), 'node')}, {ends}>"

    _repr_mimebundle_ = shown_as("program_graph")
