"""Edge lists: delimited text with an edge on each line, as SNAP, KONECT, Gephi and spreadsheets write it."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from vyrelab.errors import LimitError, warn
from vyrelab.traversal.arcs import GraphParts, check_size
from vyrelab.traversal.conversions import from_edges, from_stated_directions
from vyrelab.traversal.readers.cells import read_columns
from vyrelab.traversal.readers.doubts import doubts
from vyrelab.traversal.readers.layout import detect
from vyrelab.traversal.readers.numbered import miscounted
from vyrelab.traversal.readers.options import ReadOptions
from vyrelab.traversal.readers.text import Lines

_KONECT = re.compile(
    r"\s*%\s*(sym|asym|bip)\b.*\n(?:\s*%\s*(\d{1,30})(?:[ \t]+(\d{1,30})[ \t]+(\d{1,30}))?\s*\n)?", re.I
)
_SNAP_EDGES = re.compile(r"^# Nodes: \d+\s+Edges: (\d{1,30})", re.MULTILINE)
_MAX_HEAD = 2 << 20
_HEAD_ROWS = 100
MAX_ISOLATED = 1 << 21


def read_edge_list(blocks: Iterator[Lines], options: ReadOptions) -> GraphParts:
    options.only("an edge list", "source", "target", "kind", "directed", "header", "sep", "comment")
    head = _head(blocks)
    layout = detect(head, options)
    columns = read_columns(itertools.chain([head.starting_at(layout.first_line)], blocks), layout)
    for doubt in doubts(columns, layout, options):
        warn(doubt)

    asked = 2 if options.kind is None else 3
    columns, types = columns[:asked], columns[asked:]
    if konect := _KONECT.match(head.text):
        return _konect_graph(columns, konect, options)
    if (snap := _SNAP_EDGES.search(head.text, endpos=4096)) and len(columns[0]) < int(snap[1]):
        warn(f"The file's comment counts {int(snap[1]):,} edges, but it has {len(columns[0]):,}. It may be cut short.")
    if types and (graph := from_stated_directions(columns, types[0])) is not None:
        return graph
    return from_edges(*columns, directed=options.is_directed())


def _head(blocks: Iterator[Lines]) -> Lines:
    """The first block and, while they hold little but comments, the next ones."""
    text = ""
    for block in blocks:
        text += block.text
        rows = list(itertools.islice(re.finditer(r"(?m)^[ \t]*(?![#%]\s)\S", text), _HEAD_ROWS))
        if len(text) > _MAX_HEAD and not rows:
            raise LimitError(f"It starts with over {_MAX_HEAD:,} characters of comments and blanks.", "Remove them.")
        if len(text) > _MAX_HEAD or len(rows) == _HEAD_ROWS:
            break
    return Lines(1, text)


def _konect_graph(columns: list[Any], preamble: re.Match[str], options: ReadOptions) -> GraphParts:
    """The graph with the direction and counts that KONECT states. Each side of a bipartite one is numbered from 1."""
    form, (edge_count, *sides) = preamble[1].lower(), (int(count or 0) for count in preamble.groups()[1:])
    directed = options.is_directed(form == "asym")
    check_size(node_count := sum(sides) if form == "bip" else max(sides))
    if node_count > 2 * len(columns[0]) + MAX_ISOLATED:
        raise LimitError(
            f"Line 2 declares {node_count:,} nodes, of which over {MAX_ISOLATED:,} would have no edge.",
            "Correct the counts, or remove that line to read only the nodes with edges.",
        )
    if len(columns[0]) < edge_count:
        raise miscounted(2, edge_count, len(columns[0]))
    if form != "bip":
        numbered = all(ends.dtype.kind == "i" and ((ends >= 1) & (ends <= max(sides))).all() for ends in columns[:2])
        return from_edges(*columns, directed=directed, nodes=range(1, max(sides) + 1) if numbered else ())
    nodes = []
    for at, name in enumerate(["left", "right"]):
        columns[at] = pd.Categorical(columns[at]).rename_categories(f"{name}:{{}}".format)
        nodes += [f"{name}:{node}" for node in range(1, sides[at] + 1)]
    return from_edges(*columns, directed=directed, nodes=nodes)
