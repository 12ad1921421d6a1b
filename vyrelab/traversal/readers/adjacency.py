"""Formats with a line for each node and its successors: METIS, adjacency lists and Cytoscape's SIF."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from vyrelab.errors import InputError
from vyrelab.traversal.arcs import GraphParts, check_size
from vyrelab.traversal.columns import choose
from vyrelab.traversal.conversions import from_edges, left_out
from vyrelab.traversal.labels import shown
from vyrelab.traversal.libraries import nx, pa, pc
from vyrelab.traversal.readers.cells import Dialect, joined, plain_integers, rows_of
from vyrelab.traversal.readers.layout import masked, separator
from vyrelab.traversal.readers.numbered import next_line
from vyrelab.traversal.readers.options import ReadOptions
from vyrelab.traversal.readers.text import Lines
from vyrelab.traversal.sorting import from_kinds
from vyrelab.traversal.tables import described, from_columns

_METIS_COUNTS = re.compile(r"([0-9]{1,18})\s+([0-9]{1,18})(?:\s+0*([01]{1,3})(?:\s+([0-9]{1,4}))?)?")
_IF_NOT_METIS = "If it is no METIS file, pass format='edgelist' or format='adjlist'."


def is_plain_table(start: str) -> bool:
    """Whether a file that is named as METIS's are starts with even rows, of which the first cannot count the nodes."""
    rows = [line.split() for line in start.split("\n")[:-1][:1000] if line.strip()[:1] not in ("", "%", "#")]
    if len(rows) < 2 or len(set(map(len, rows))) > 1:
        return False
    counts = _METIS_COUNTS.fullmatch(" ".join(rows[0]))
    return not counts or len(rows) > int(counts[1]) + 1 or int(counts[2]) > int(counts[1]) * len(rows[0])


def read_metis(blocks: Iterator[Lines], options: ReadOptions) -> GraphParts:
    """After the counts, line k lists the neighbours of node k. An empty line is a node with none."""
    options.only("a METIS file", "directed")
    at, line, blocks = next_line(blocks, "%")
    if not (counts := _METIS_COUNTS.fullmatch(line)):
        raise InputError(f"Line {at:,}: expected METIS's NODES EDGES [FORMAT], got {shown(line)}.", _IF_NOT_METIS)
    node_count, edge_count = int(counts[1]), int(counts[2])
    check_size(node_count, edge_count)
    sizes, node_weights, edge_weights = map(int, (counts[3] or "").zfill(3))
    skipped = sizes + node_weights * int(counts[4] or 1)
    parts = [_neighbours(block, node_count, skipped, 1 + edge_weights) for block in blocks]
    degrees, targets = (np.concatenate(column) for column in zip(*parts, strict=True))
    is_cut = len(degrees) < node_count and targets.max(initial=0) >= len(degrees)  # editors drop the last empty lines
    sources = np.repeat(np.arange(len(degrees), dtype=np.uint32), degrees)
    loops = int(np.count_nonzero(sources == targets))
    # The challenge's directed graphs list each edge once, and count it once.
    if is_cut or degrees[node_count:].any() or len(targets) not in (edge_count, 2 * edge_count, 2 * edge_count - loops):
        raise InputError(
            f"Line {at:,} declares {node_count:,} nodes and {edge_count:,} edges, but {len(degrees):,} lines follow, "
            f"with {len(targets):,} neighbours.",
            f"If it was cut short, download or copy it again. {_IF_NOT_METIS}",
        )
    directed = options.is_directed(len(targets) == edge_count > loops)
    arcs = from_kinds(node_count, sources, targets, mirror=not directed)
    origin = left_out(["weights"] if skipped or edge_weights else [])
    return GraphParts(arcs, pd.RangeIndex(1, node_count + 1), directed=directed, origin=origin)


def _neighbours(block: Lines, node_count: int, skipped: int, step: int) -> tuple[np.ndarray, np.ndarray]:
    """Each line's count of neighbours, and them all from 0: every `step`th word after the first `skipped`."""
    lines = pc.ascii_trim_whitespace(pa.array(block.lines(), pa.string()))
    kept = np.flatnonzero(~pc.starts_with(lines, "%").to_numpy(zero_copy_only=False))
    words = pc.list_slice(pc.ascii_split_whitespace(lines.take(kept)), skipped, step=step)
    cells, owners = words.flatten(), words.value_parent_indices().to_numpy()
    filled = pc.not_equal(cells, "").to_numpy(zero_copy_only=False)
    cells, owners = cells.filter(filled), owners[filled]
    numbers = pc.if_else(pc.match_substring_regex(cells, "^[0-9]{1,18}$"), cells, "0").cast(pa.int64()).to_numpy()
    if len(wrong := np.flatnonzero((numbers < 1) | (numbers > node_count))):
        at, word = block.line + kept[owners[wrong[0]]], cells[wrong[0]].as_py()
        raise InputError(f"Line {at:,}: expected nodes from 1 to {node_count:,}, got {shown(word)}.", _IF_NOT_METIS)
    return np.bincount(owners, minlength=len(kept)), (numbers - 1).astype(np.uint32)


def read_adjacency_list(blocks: Iterator[Lines], options: ReadOptions) -> GraphParts:
    """A node and its successors on each line, as NetworkX writes them, or with a colon after the node."""
    options.only("an adjacency list", "directed", "sep", "comment")
    rows = _rows(blocks, options, lambda lines: separator(masked([it for it in lines if re.search(r"[\s,;|]", it)])))
    if all(row[0].endswith(":") for _, row in rows):
        rows = [(line, [row[0][:-1], *row[1:]]) for line, row in rows]
    for line, row in rows:
        if any(cell.startswith("{") for cell in row[1:]):
            fix = "For an edge list, pass format='edgelist'. Read a multiline adjacency list with NetworkX."
            raise InputError(f"Line {line:,} has attributes, where an adjacency list has only nodes.", fix)
    graph = nx.parse_adjlist(("\0".join(row) for _, row in rows), "\r", "\0", nx.DiGraph)  # neither is in any cell
    sources, targets, nodes = _labels([it for it, _ in graph.edges], [it for _, it in graph.edges], list(graph))
    return from_edges(sources, targets, directed=options.is_directed(), nodes=nodes)


def read_sif(blocks: Iterator[Lines], options: ReadOptions) -> GraphParts:
    """A source, a relation and any number of targets on each line, or a node alone."""
    options.only("a SIF file", "source", "target", "kind", "directed", "sep", "comment")
    names = "source", "interaction", "target"
    chosen = choose(names, len(names), options.columns)
    rows = _rows(blocks, options, lambda lines: "\t" if any("\t" in line for line in lines) else " ")
    for line, row in rows:
        if len(row) == 2:
            fix = "Add the target. If the file is a plain edge list, pass format='edgelist'."
            raise InputError(f"Line {line:,}: expected a source, a relation and targets, got {shown(row)}.", fix)
    edges = [(*row[:2], target) for _, row in rows for target in row[2:]]
    columns = [[edge[at] for edge in edges] for at in chosen]
    *ends, nodes = _labels(*columns[:2], [row[0] for _, row in rows if len(row) == 1])
    columns = [*ends, *(_labels(kinds)[0] for kinds in columns[2:])]
    return described(from_columns(columns, [], options.directed, nodes), names, range(3), chosen, columns)


def _rows(blocks: Iterator[Lines], options: ReadOptions, tell_separator: Any) -> list[tuple[int, list[str]]]:
    """Each row's line number and filled cells."""
    marks = ("#",) if options.comment is None else (options.comment,) if options.comment else ()
    first, rows = next(blocks, Lines(1, "")), list[tuple[int, list[str]]]()
    lines = [line.strip()[:2000] for line in first.lines()[:1000] if not line.lstrip().startswith(marks)]
    dialect = Dialect(options.sep or tell_separator(lines), marks)
    for block in itertools.chain([first], blocks):
        found = rows_of(block, dialect)
        rows += [
            (line, list(filter(None, row))) for line, row in zip(found.lines, found.lists(), strict=True) if any(row)
        ]
    if not rows:
        raise InputError("It holds no nodes: it is empty, or all comments.", "Check that it is the right file.")
    return rows


def _labels(*columns: Sequence[str]) -> list[Any]:
    """Columns of integers if all their cells are plain ones, else of text."""
    return joined(*([plain_integers(pa.array(column, pa.string()))] for column in columns))
