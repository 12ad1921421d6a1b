"""Program graphs: kernels, and the values that flow between them."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from vyrelab.files import PathLike
from vyrelab.forms import Shown, form_of
from vyrelab.ir import json_files
from vyrelab.ir.array_op import ArrayOp
from vyrelab.ir.check_dataflow import check_dataflow, check_member_counts
from vyrelab.ir.dataflow import Dataflow, Edge, GraphLoop, Node, Value
from vyrelab.ir.json_codec import Decoder, encode, encode_tree, expect, expect_keys, malformed
from vyrelab.ir.paths import Location
from vyrelab.ir.program import Kernel, read_program
from vyrelab.ir.syntax import Extent, Source
from vyrelab.ir.text import name_text
from vyrelab.ir.trees import Ref, leaves
from vyrelab.ir.types import DType
from vyrelab.wording import counted

if TYPE_CHECKING:
    import graphviz
    import pandas as pd

GRAPH_FORMAT = "vyrelab.graph"
_NODE_FIELDS = {"name": str, "grid": Extent, "inputs": Mapping[str, str], "outputs": Mapping[str, str]}
_OPTIONAL_NODE_FIELDS = {"op": ArrayOp | None, "at": Source | None}
_LOOP_FIELDS = {"steps": int, "state": Mapping[str, str], "until": str | None}
MOST_NESTED_LOOPS = 4  # each may take one of a kernel's bindings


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

    @cached_property
    def orderings(self) -> list[tuple[int, int]]:
        """Pairs of nodes that run in this order: the ends of each edge, and those that let an update work in place."""
        return [*(edge[:2] for edge in self.edges), *self.flow.early_readers]

    @property
    def types(self) -> set[DType]:
        """Those that it stores or computes in, also inside its loops."""
        inner = [node.loop.body.types for node in self.nodes if node.loop]
        return {value.dtype for value in self.values}.union(*inner, *(node.op.types for node in self.nodes if node.op))

    def to_frame(self) -> pd.DataFrame:
        """A row per node."""
        import pandas as pd

        rows = []
        for node in self.nodes:
            inputs, outputs = tuple(node.inputs.values()), tuple(node.outputs.values())
            rows.append((node.name, node.kind, inputs, outputs, str(node.source or "")))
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
        check_graph(graph := _read_graph(data, ()))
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


def _read_graph(data: Any, path: Location) -> ProgramGraph:
    if path.count("loop") > MOST_NESTED_LOOPS:
        raise malformed(path, f"loops are nested more than {MOST_NESTED_LOOPS} deep")
    data = json_files.content(data, GRAPH_FORMAT, path)
    expect_keys(data, ["values", "nodes"], ["values", "nodes", "name", "result", "writes"], path)
    values, nodes = (expect(data[key], list, (*path, key)) for key in ("values", "nodes"))
    check_member_counts(len(nodes), len(values))
    return ProgramGraph(
        tuple(Decoder().decode(Value, value, (*path, "values", k)) for k, value in enumerate(values)),
        tuple(_read_node(node, (*path, "nodes", k)) for k, node in enumerate(nodes)),
        expect(data.get("name", ProgramGraph.name), str, (*path, "name")),
        Decoder().tree(data.get("result"), (*path, "result")),
        Decoder().decode(Mapping[str, str], data.get("writes", {}), (*path, "writes")),
    )


def _node_to_dict(node: Node) -> dict[str, Any]:
    data: dict[str, Any] = {"name": node.name}
    if loop := node.loop:
        data["loop"] = {
            "body": loop.body.to_dict(),
            "steps": loop.steps,
            "state": dict(loop.state),
            "until": loop.until,
        }
    else:
        data |= {"program": node.program.to_dict(), "grid": encode(node.grid)}
    data |= {"inputs": dict(node.inputs), "outputs": dict(node.outputs)}
    if node.op:  # a file marks a product that is lowered in tiles with a kind of its own, "matmul"
        data["op"] = encode(node.op) | {"kind": form_of(node.op, "kernel_kind")}
    return data | {"at": encode(node.source)} if node.source else data


def _read_loop(data: Any, path: Location) -> Node:
    annotations: dict[str, Any] = {key: kind for key, kind in _NODE_FIELDS.items() if key != "grid"}
    expect_keys(data, ["loop", *annotations], ["loop", "at", *annotations], path)
    name, inputs, outputs = (Decoder().decode(kind, data[key], (*path, key)) for key, kind in annotations.items())
    source, loop, path = Decoder().decode(Source | None, data.get("at"), (*path, "at")), data["loop"], (*path, "loop")
    expect_keys(loop, ["body", "steps", "state"], ["body", *_LOOP_FIELDS], path)
    parts = (Decoder().decode(kind, loop.get(key), (*path, key)) for key, kind in _LOOP_FIELDS.items())
    return Node(
        name, None, inputs, outputs, None, source, GraphLoop(_read_graph(loop["body"], (*path, "body")), *parts)
    )


def _read_node(data: Any, path: Location) -> Node:
    if "loop" in expect(data, dict, path):
        return _read_loop(data, path)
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
    if loop := node.loop:
        until = f", until {name_text(loop.until)}" if loop.until else ""
        body = textwrap.indent(str(loop.body), "  ")
        return f"{left} = loop({inputs}), {counted(loop.steps, 'step')}{until}:\n{body}"
    right = f"{name_text(node.op.name)}({inputs})" if node.op else f"{name_text(node.name)}({inputs}) grid{node.grid}"
    return f"{left} = {right}" if left else right


def _value_text(value: Value) -> str:
    succeeds = "" if value.succeeds is None else f" succeeds {name_text(value.succeeds)}"
    captured = "" if value.data is None else " = captured"
    return f"{name_text(value.name)}: {value.signature}{succeeds}{captured}"
