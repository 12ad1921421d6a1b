"""Program graphs: kernels, and the values that flow between them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from vyrelab.files import PathLike
from vyrelab.forms import Shown, form_of
from vyrelab.ir import json_files
from vyrelab.ir.array_op import ArrayOp
from vyrelab.ir.check_dataflow import check_dataflow, check_member_counts
from vyrelab.ir.dataflow import Dataflow, Edge, Node, Value
from vyrelab.ir.json_codec import Decoder, encode, encode_tree, expect, expect_keys
from vyrelab.ir.paths import Location
from vyrelab.ir.program import Kernel, read_program
from vyrelab.ir.syntax import Extent, Source
from vyrelab.ir.text import name_text
from vyrelab.ir.trees import Ref, leaves
from vyrelab.wording import counted

if TYPE_CHECKING:
    import graphviz
    import pandas as pd

GRAPH_FORMAT = "vyrelab.graph"
_NODE_FIELDS = {"name": str, "grid": Extent, "inputs": Mapping[str, str], "outputs": Mapping[str, str]}
_OPTIONAL_NODE_FIELDS = {"op": ArrayOp | None, "at": Source | None}


@dataclass(frozen=True, eq=False, repr=False)
class ProgramGraph(Shown):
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
    def flow(self) -> Dataflow:
        """The members by name, and who makes and reads each value."""
        return Dataflow(self.values, self.nodes)

    @cached_property
    def inputs(self) -> tuple[Value, ...]:
        """What a caller must pass, in order."""
        return tuple(v for v in self.flow.unproduced if v.lifetime in ("constant", "invocation") and v.data is None)

    @cached_property
    def outputs(self) -> tuple[Value, ...]:
        """What a run returns: for a traced graph, in the order that the function returned them."""
        returned = [self.flow.named[leaf.name] for leaf in leaves(self.result) if isinstance(leaf, Ref)]
        return tuple(dict.fromkeys(v for v in (*returned, *self.values) if v.lifetime == "output"))

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        """Every flow of a value from one node to another, sorted."""
        flow, edges = self.flow, []
        for name, producer in flow.producers.items():
            edges += [Edge(producer, consumer, flow.value_ids[name]) for consumer in flow.consumers[name]]
        return tuple(sorted(edges))

    def to_frame(self) -> pd.DataFrame:
        """A row per node."""
        import pandas as pd

        rows = []
        for node in self.nodes:
            inputs, outputs = tuple(node.inputs.values()), tuple(node.outputs.values())
            rows.append((node.name, node.op.name if node.op else "kernel", inputs, outputs, str(node.source or "")))
        return pd.DataFrame(rows, columns=["node", "op", "inputs", "outputs", "source"])

    def to_graphviz(self) -> graphviz.Digraph:
        """The nodes and the values that enter and leave, as an object of the graphviz package."""
        return form_of(self, "graphviz")

    def to_dict(self) -> dict[str, Any]:
        """The JSON form."""
        data = {**json_files.heading(GRAPH_FORMAT), "values": encode(self.values)}
        data["nodes"] = [_node_to_dict(node) for node in self.nodes]
        if self.name != ProgramGraph.name:
            data["name"] = self.name
        if self.result is not None:
            data["result"] = encode_tree(self.result)
        if self.writes:
            data["writes"] = dict(self.writes)
        return data

    @staticmethod
    def from_dict(data: dict[str, Any]) -> ProgramGraph:
        """Read the JSON form, checking each program and the dataflow."""
        data = json_files.content(data, GRAPH_FORMAT, ())
        expect_keys(data, ["values", "nodes"], ["values", "nodes", "name", "result", "writes"], ())
        values, nodes = (expect(data[key], list, (key,)) for key in ("values", "nodes"))
        check_member_counts(len(nodes), len(values))
        graph = ProgramGraph(
            tuple(Decoder().decode(Value, value, ("values", k)) for k, value in enumerate(values)),
            tuple(_read_node(node, ("nodes", k)) for k, node in enumerate(nodes)),
            expect(data.get("name", ProgramGraph.name), str, ("name",)),
            Decoder().tree(data.get("result"), ("result",)),
            Decoder().decode(Mapping[str, str], data.get("writes", {}), ("writes",)),
        )
        check_graph(graph)
        return graph

    def save(self, path: PathLike) -> None:
        """Write the JSON form. A failed save leaves an existing file as it was."""
        json_files.save(self.to_dict(), path)

    @staticmethod
    def load(path: PathLike) -> ProgramGraph:
        """Read a file written by `save`."""
        return ProgramGraph.from_dict(json_files.load(path))

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, ProgramGraph) and self.to_dict() == other.to_dict())

    def __hash__(self) -> int:
        return hash(self.values)

    def __str__(self) -> str:
        given = (f"{v.lifetime} {_value_text(v)}" for v in self.flow.unproduced)
        return "\n".join([*given, *(_node_text(self.flow, node) for node in self.nodes)])

    def __repr__(self) -> str:
        ends = f"{len(self.inputs)} in, {len(self.outputs)} out"
        return f"<ProgramGraph {self.name}: {counted(len(self.nodes), 'node')}, {ends}>"


def check_graph(graph: ProgramGraph) -> None:
    """Raise unless the nodes can run in their order, each on values that fit it. No operation is lowered."""
    returned = [leaf.name for leaf in leaves(graph.result) if isinstance(leaf, Ref)]
    check_dataflow(graph.flow, [*returned, *graph.writes.values()])


def _node_to_dict(node: Node) -> dict[str, Any]:
    data = {"name": node.name, "program": node.program.to_dict(), "grid": encode(node.grid)}
    data |= {"inputs": dict(node.inputs), "outputs": dict(node.outputs)}
    if node.op:  # a file marks a product that is lowered in tiles with a kind of its own, "matmul"
        data["op"] = encode(node.op) | {"kind": form_of(node.op, "kernel_kind")}
    return data | {"at": encode(node.source)} if node.source else data


def _read_node(data: Any, path: Location) -> Node:
    annotations: dict[str, Any] = _NODE_FIELDS | _OPTIONAL_NODE_FIELDS
    expect_keys(data, ["program", *_NODE_FIELDS], ["program", *annotations], path)
    if isinstance(op := data.get("op"), dict) and op.get("kind") == "matmul":
        data = data | {"op": op | {"kind": "reduce"}}
    name, grid, *rest = (Decoder().decode(kind, data.get(key), (*path, key)) for key, kind in annotations.items())
    return Node(name, Kernel(read_program(data["program"], (*path, "program")), grid), *rest)


def _node_text(flow: Dataflow, node: Node) -> str:
    made = (flow.named[name] for name in node.outputs.values())
    left = ", ".join(_value_text(v) if v.lifetime == "invocation" else f"{v.lifetime} {_value_text(v)}" for v in made)
    inputs = ", ".join(map(name_text, node.inputs.values()))
    right = f"{name_text(node.op.name)}({inputs})" if node.op else f"{name_text(node.name)}({inputs}) grid{node.grid}"
    return f"{left} = {right}" if left else right


def _value_text(value: Value) -> str:
    succeeds = "" if value.succeeds is None else f" succeeds {name_text(value.succeeds)}"
    captured = "" if value.data is None else " = captured"
    return f"{name_text(value.name)}: {value.signature}{succeeds}{captured}"
