"""Edge lists: delimited text with an edge on each line, as SNAP, KONECT, Gephi and spreadsheets write it."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from vyrelab.errors import InputError, LimitError, OutOfRangeError, warn
from vyrelab.traversal.arcs import GraphParts, check_size
from vyrelab.traversal.columns import are_named, choose
from vyrelab.traversal.ends import SAMPLE_COLUMNS, SAMPLE_ROWS, check_ends, heads_a_matrix, is_a_bare_matrix
from vyrelab.traversal.labels import shown_few
from vyrelab.traversal.libraries import pa, pc
from vyrelab.traversal.readers.cells import (
    MAX_WIDTH,
    Cells,
    Dialect,
    Text,
    empty,
    integer_table,
    joined,
    plain_integers,
    read_cells,
    rows_of,
)
from vyrelab.traversal.readers.doubts import doubts, doubts_about_rows
from vyrelab.traversal.readers.layout import Layout, detect
from vyrelab.traversal.readers.numbered import miscounted
from vyrelab.traversal.readers.options import ReadOptions
from vyrelab.traversal.readers.text import Lines, parsed
from vyrelab.traversal.tables import MATRIX_FIX, described, direction_columns, from_columns, sampled

_KONECT = re.compile(
    r"\s*%\s*(sym|asym|bip)\b.*\n(?:\s*%\s*(\d{1,30})(?:[ \t]+(\d{1,30})[ \t]+(\d{1,30}))?\s*\n)?", re.I
)
_SNAP_EDGES = re.compile(r"^# Nodes: \d+\s+Edges: (\d{1,30})", re.MULTILINE)
_MAX_HEAD = 2 << 20
_HEAD_ROWS = 100
_SAMPLED_FROM_A_BLOCK = 2000
MAX_ISOLATED = 1 << 21


def read_edge_list(blocks: Iterator[Lines], options: ReadOptions) -> GraphParts:
    options.only("an edge list", "source", "target", "kind", "site", "directed", "header", "sep", "comment")
    head = _head(blocks)
    layout, konect = detect(head, options), _KONECT.match(head.text)
    names, width = layout.names, max(2, *map(len, [layout.names, *layout.body]))
    late_site = options.site + 1 if isinstance(options.site, int) else 0  # the first call may come past the sample
    chosen = choose(names, max(width, min(late_site, MAX_WIDTH)), options.columns)
    is_guess = width > 2 and not konect and not are_named(names, options.columns)
    if is_guess and (heads_a_matrix(names, layout.body) or is_a_bare_matrix(layout.body)):
        raise InputError("It looks like an adjacency matrix, not a list of edges.", MATRIX_FIX)
    if options.format is None and options.sep is None and (doubt := next(doubts_about_rows(layout, chosen), None)):
        warn(doubt)
        is_guess = False  # advice on columns that are not real would mislead

    wanted = chosen + direction_columns(names, options.directed)
    rest = itertools.chain([head.starting_at(layout.first_line)], blocks)
    columns, sample = _read_columns(rest, layout, wanted, min(width, SAMPLE_COLUMNS) if is_guess else 0)
    if is_guess:
        check_ends(names, sample, chosen, options.columns)
    columns, types = columns[: len(chosen)], columns[len(chosen) :]
    if options.site is not None:
        columns[3] = _sites(columns[3])
        if chosen[3] >= width and columns[3].isna().all():
            raise OutOfRangeError(f"site: no row has a column {chosen[3]}.", "Count columns from 0.")
    graph = _konect_graph([*columns], konect, options) if konect else from_columns(columns, types, options.directed)
    for doubt in doubts(graph, columns[:2], chosen, layout, options):
        warn(doubt)
    if (snap := _SNAP_EDGES.search(head.text, endpos=4096)) and len(columns[0]) < int(snap[1]):
        warn(f"The file's comment counts {int(snap[1]):,} edges, but it has {len(columns[0]):,}. It may be cut short.")
    filled = [at for at in range(width) if any(row[at] for row in layout.body if at < len(row))]
    return described(graph, names, filled, chosen, columns)


def _read_columns(
    blocks: Iterator[Lines], layout: Layout, wanted: list[int], sample_width: int
) -> tuple[list[pd.Series], list[tuple[str, ...]]]:
    """The wanted columns, and a sample of rows from all over: in a sorted file the first are unlike the rest."""
    dialect = layout.dialect(wanted[:2])

    def read(block: Lines) -> tuple[list[Cells], list[Text]]:
        table = integer_table(block, dialect)
        if table is not None and max(*wanted, sample_width - 1) < table.shape[1]:
            few = table[sampled(len(table) if sample_width else 0, _SAMPLED_FROM_A_BLOCK), :sample_width]
            return [table[:, at].copy() for at in wanted], [pa.array(each).cast(pa.string()) for each in few.T]
        cells = _read_block(block, layout, dialect, [*wanted, *range(sample_width)])
        rows = sampled(len(cells[0]) if sample_width else 0, _SAMPLED_FROM_A_BLOCK)
        return list(map(plain_integers, cells[: len(wanted)])), [column.take(rows) for column in cells[len(wanted) :]]

    parts, samples = zip(*parsed(read, blocks), strict=True)
    sources, targets, *others = zip(*parts, strict=True)
    sample = [pa.concat_arrays(column) for column in zip(*samples, strict=True)]
    sample = [column.take(sampled(len(column), SAMPLE_ROWS)).to_pylist() for column in sample]
    return [*joined(sources, targets), *(joined(column)[0] for column in others)], list(zip(*sample, strict=True))


def _read_block(block: Lines, layout: Layout, dialect: Dialect, wanted: list[int]) -> list[Text]:
    """The wanted columns, without empty rows and repeats of the header, which files joined end to end have."""

    def odd_rows(cells: Sequence[Text]) -> np.ndarray:
        is_odd = empty(cells[0]) | empty(cells[1])
        if max(wanted[:2]) < len(layout.names):
            is_name = pc.and_(*(pc.equal(cells[end], layout.names[wanted[end]]) for end in (0, 1)))
            is_odd |= is_name.to_numpy(zero_copy_only=False)
        return np.flatnonzero(is_odd)

    if not len(odd_rows(cells := read_cells(block, dialect, wanted))):
        return cells
    rows = rows_of(block, dialect)
    odd, kept = odd_rows(cells := rows.columns(wanted)), np.ones(len(rows.lines), bool)
    for at, row in zip(odd, rows.take(odd).lists(), strict=True):
        kept[at] = tuple(row) != layout.names and any(row)
        for what, column in zip(("source", "target"), wanted, strict=False):
            if kept[at] and not any(row[column : column + 1]):
                is_a_count = rows.lines[at] == layout.first_line and not layout.names and row[0].isdecimal()
                raise InputError(
                    f"Line {rows.lines[at]:,}: there is no {what} in column {column} of {shown_few(row)}, split at "
                    f"{layout.sep!r}.",
                    "If it is a count, pass header=True; if a node with no successors, format='adjlist'."
                    if is_a_count
                    else "Fill it in or remove the line, or start a title or a remark with '# '. If it is the last, "
                    "the file may be cut short. For another separator pass sep=, and if each row is a node and its "
                    "successors, format='adjlist'.",
                )
    return [column.filter(kept) for column in cells]


def _sites(column: pd.Series) -> pd.Series:
    """A site that is empty is missing. The others are integers if they all can be."""
    if column.dtype.type is not str:
        return column
    codes, names = column.mask(column == "").factorize()
    (sites,) = joined([plain_integers(pa.array(names.tolist(), pa.string()))])
    return pd.Series(sites.array.take(codes, allow_fill=True))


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
        return from_columns(columns, [], directed, range(1, max(sides) + 1) if numbered else ())
    nodes = []
    for at, name in enumerate(["left", "right"]):
        columns[at] = pd.Categorical(columns[at]).rename_categories(f"{name}:{{}}".format)
        nodes += [f"{name}:{node}" for node in range(1, sides[at] + 1)]
    return from_columns(columns, [], directed, nodes)
