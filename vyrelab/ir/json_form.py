"""The versioned JSON forms of programs and graphs, and their files."""

import json
import os
from collections.abc import Mapping
from typing import Any

from vyrelab.errors import InputError, LimitError, UnsupportedError
from vyrelab.files import PathLike, open_for_reading, replacing
from vyrelab.ir.array_op import ArrayOp
from vyrelab.ir.check_dataflow import check_graph, check_grid, check_member_counts, naming
from vyrelab.ir.check_types import check_program, too_deep
from vyrelab.ir.graph import Kernel, Node, ProgramGraph, Value
from vyrelab.ir.json_codec import Decoder, encode, encode_tree, expect, expect_keys, malformed, shown
from vyrelab.ir.paths import Path
from vyrelab.ir.program import Extent, Program, Source

PROGRAM_FORMAT, GRAPH_FORMAT = "vyrelab.program", "vyrelab.graph"
VERSION = 1
MAX_FILE_BYTES = 512 << 20

_CLASSES = {PROGRAM_FORMAT: "vl.Program", GRAPH_FORMAT: "vl.ProgramGraph"}
_NODE_FIELDS = {"name": str, "grid": Extent, "inputs": Mapping[str, str], "outputs": Mapping[str, str]}
_OPTIONAL_NODE_FIELDS = {"op": ArrayOp | None, "at": Source | None}


def program_to_dict(program: Program) -> dict[str, Any]:
    return {"format": PROGRAM_FORMAT, "version": VERSION, **encode(program)}


def program_from_dict(data: dict[str, Any]) -> Program:
    program = _read_program(data, ())
    check_program(program)
    return program


def graph_to_dict(graph: ProgramGraph) -> dict[str, Any]:
    data = {"format": GRAPH_FORMAT, "version": VERSION, "values": encode(graph.values)}
    data["nodes"] = [_node_to_dict(node) for node in graph.nodes]
    if graph.name != ProgramGraph.name:
        data["name"] = graph.name
    if graph.result is not None:
        data["result"] = encode_tree(graph.result)
    if graph.writes:
        data["writes"] = dict(graph.writes)
    return data


def graph_from_dict(data: dict[str, Any]) -> ProgramGraph:
    data = _content(data, GRAPH_FORMAT, ())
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
    for position, node in enumerate(graph.nodes):
        if node.op:  # check_graph trusts these programs, as a trace builds them itself
            with naming("nodes", position, node):
                check_program(node.program)
                check_grid(node.grid, node.program.workgroup_size)
    return graph


def save_json(data: dict[str, Any], path: PathLike) -> None:
    text = json.dumps(data, allow_nan=False, separators=(",", ":")) + "\n"
    _check_file_size(len(text), path)
    with replacing(path) as file:
        file.write(text.encode())


def load_json(path: PathLike) -> Any:
    with open_for_reading(path) as file:
        _check_file_size(os.fstat(file.fileno()).st_size, path)
        content = file.read(MAX_FILE_BYTES)
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise too_deep(f"The file {str(path)!r}") from None
    except ValueError as error:
        raise InputError(
            f"The file {str(path)!r} is not valid JSON: {error}.", "Name a file that save() wrote."
        ) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, item in pairs:
        if key in data:
            raise ValueError(f"an object has the key {shown(key)} twice")
        data[key] = item
    return data


def _check_file_size(size: int, path: PathLike) -> None:
    if size > MAX_FILE_BYTES:
        raise LimitError(
            f"The JSON of {str(path)!r} is {size >> 20:,} MiB, and the limit is {MAX_FILE_BYTES >> 20} MiB.",
            "Pass large arrays as arguments, so that the graph does not capture them.",
        )


def _content(data: Any, wanted: str, path: Path) -> dict[str, Any]:
    """`data` without its format and version, once those are known to be ours."""
    data = dict(expect(data, dict, path))
    found, version = data.pop("format", None), data.pop("version", None)
    if not isinstance(found, str) or found != wanted:
        other = _CLASSES.get(found) if isinstance(found, str) and not path else None
        fix = f"Read it with {other}." if other else "Use what to_dict() or save() wrote."
        raise malformed((*path, "format"), f"expected {wanted!r}, got {shown(found)}", fix)
    if expect(version, int, (*path, "version")) > VERSION:
        cause = f"This is version {version} of {wanted}, and this vyrelab reads up to version {VERSION}."
        raise UnsupportedError(cause, "Upgrade vyrelab.")
    if version < 1:
        raise malformed((*path, "version"), f"there is no version {version}")
    return data


def _read_program(data: Any, path: Path) -> Program:
    return Decoder().decode(Program, _content(data, PROGRAM_FORMAT, path), path)


def _node_to_dict(node: Node) -> dict[str, Any]:
    data = {"name": node.name, "program": program_to_dict(node.program), "grid": encode(node.grid)}
    data |= {"inputs": dict(node.inputs), "outputs": dict(node.outputs)}
    return data | {key: encode(item) for key, item in (("op", node.op), ("at", node.source)) if item}


def _read_node(data: Any, path: Path) -> Node:
    annotations: dict[str, Any] = _NODE_FIELDS | _OPTIONAL_NODE_FIELDS
    expect_keys(data, ["program", *_NODE_FIELDS], ["program", *annotations], path)
    name, grid, *rest = (Decoder().decode(kind, data.get(key), (*path, key)) for key, kind in annotations.items())
    return Node(name, Kernel(_read_program(data["program"], (*path, "program")), grid), *rest)
