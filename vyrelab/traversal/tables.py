"""Graphs from tables of edges: DataFrames, Arrow tables, lists of rows, and the columns read from a file."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vyrelab.errors import InputError, InputTypeError, warn
from vyrelab.traversal.arcs import GraphParts
from vyrelab.traversal.columns import Asked, are_named, choose, has_usual_ends, named
from vyrelab.traversal.conversions import from_edges, left_out
from vyrelab.traversal.ends import SAMPLE_COLUMNS, SAMPLE_ROWS, check_ends, heads_a_matrix, is_a_bare_matrix
from vyrelab.traversal.labels import shown
from vyrelab.traversal.libraries import pa
from vyrelab.wording import visible

MATRIX_FIX = (
    "With it in a DataFrame whose index and columns are the nodes, pass networkx.from_pandas_adjacency(frame, "
    "networkx.DiGraph) to CsrGraph.from_networkx; or pass a scipy.sparse.csr_array of it to CsrGraph.from_scipy. "
    "If it does list edges, name their ends with source= and target=."
)
# Gephi's Type column, in the languages of its interface, without accents or blanks.
_TYPE_NAMES = "Type", "Typ", "Tipo", "Тип", "类型"
_DIRECTED = r"directed|(?:orient|dirig|direcion|direzion)(?:ee?|[ai][dt][ao])|gerichtet|(?:ориентирован|направлен)н\w+"
_DIRECTION = re.compile(rf"(?P<both>(?:un|no[nt]?|nao|не)(?:{_DIRECTED})|mutual|[无無]向)|{_DIRECTED}|有向")


def from_table(table: Any, asked: Asked, directed: bool | None) -> GraphParts:
    """The graph of a DataFrame, an Arrow table, or rows such as pairs."""
    if isinstance(table, pd.Series) and table.index.nlevels > 1:
        table = table.to_frame("value")
    if not isinstance(table, pd.DataFrame | pd.Series) and hasattr(table, "__arrow_c_stream__"):
        arrow = pa.table(table)
        return from_named_columns(arrow.column_names, lambda at: arrow.column(at).to_pandas(), asked, directed)
    frame = table if isinstance(table, pd.DataFrame) else _frame_of_rows(table)
    names: list[Any] = frame.columns.tolist()
    # As in pandas, an integer is a name where columns are named by integers.
    asked = Asked(*(names.index(it) if isinstance(it, int) and it in names else it for it in asked))
    if (asked.source is None or asked.target is None) and _is_a_matrix(frame):
        raise InputError("The table looks like an adjacency matrix, not a list of edges.", MATRIX_FIX)

    columns = [(name, at) for at, name in enumerate(names)]
    levels = [(name, ~at) for at, name in enumerate(frame.index.names) if name is not None and name not in names]
    holds_ends = len(levels) == frame.index.nlevels and (len(levels) > 1 or len(names) < 2)  # as groupby leaves them
    if holds_ends and not any(isinstance(it, int) for it in asked):
        columns = levels + columns
    elif not has_usual_ends(names) or any(name in asked for name, _ in levels):
        columns += levels

    def column(at: int) -> pd.Series:
        place = columns[at][1]
        return frame.iloc[:, place] if place >= 0 else pd.Series(frame.index.get_level_values(~place))

    return from_named_columns([name for name, _ in columns], column, asked, directed)


def unzipped(pairs: Any) -> tuple[pd.Series, pd.Series]:
    """The sources and the targets of a list of pairs."""
    frame = None if isinstance(pairs, pd.DataFrame) else _frame_of_rows(pairs)
    if frame is None or frame.shape[1] != 2 or any(isinstance(name, str) for name in frame.columns):
        raise InputError("With no targets, the edges must be plain pairs.", "For a table, use CsrGraph.from_pandas.")
    return frame[0], frame[1]


def _frame_of_rows(rows: Any) -> pd.DataFrame:
    """A DataFrame of pairs, longer rows or records, whose cells keep their types."""
    if isinstance(rows, np.ndarray) and (rows.ndim == 2 or rows.dtype.names):
        if rows.ndim == 2 and len(rows) == 2 and rows.shape[1] > SAMPLE_COLUMNS:
            raise InputError(f"The array has 2 rows of {rows.shape[1]:,} cells.", "Pass its transpose, a row an edge.")
        return pd.DataFrame(rows)
    is_graph = hasattr(rows, "is_directed")  # its items are nodes, which may be pairs
    if is_graph or isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise InputTypeError(
            f"Expected a DataFrame, an Arrow table or a list of pairs, got {type(rows).__name__}.",
            "For columns use CsrGraph.from_edges, and for a graph or a matrix from_networkx or from_scipy.",
        )
    if (rows := list(rows)) and all(isinstance(row, dict) for row in rows):
        return pd.DataFrame(rows, dtype=object)
    for at, row in enumerate(rows):
        if not isinstance(row, tuple | list | np.ndarray) or len(row) < 2 or len(row) != len(rows[0]):
            raise InputError(
                f"Row {at:,} is {shown(row)}, where each needs a source, a target and as many cells as the first.",
                "Pass pairs such as [('a', 'b')], or pass sources and targets to CsrGraph.from_edges.",
            )
    return pd.DataFrame(rows, columns=getattr(rows[0], "_fields", None) if rows else [0, 1], dtype=object)


def _is_a_matrix(frame: pd.DataFrame) -> bool:
    """Whether it has nodes as rows and as columns, as from NetworkX, crosstab, pivot, or read_csv of a matrix."""
    if has_usual_ends(frame.columns.tolist()) or not all(dtype.kind in "biuf" for dtype in frame.dtypes.iloc[1:]):
        return False
    is_square = len(frame) == frame.shape[1] > 1 and set(frame.columns) == set(frame.index)
    if not isinstance(frame.columns, pd.RangeIndex) and (is_square or (frame.columns.name and frame.index.name)):
        return True
    if abs(frame.shape[1] - len(frame)) > 1 or frame.empty:
        return False
    body = list(zip(*(_texts(frame.iloc[:100, at]) for at in range(frame.shape[1])), strict=True))
    is_real = is_square and all(dtype.kind in "bf" for dtype in frame.dtypes)
    return is_real or is_a_bare_matrix(body) or heads_a_matrix(list(map(str, frame.columns)), body)


def from_named_columns(
    names: Sequence[Hashable], read: Callable[[int], pd.Series], asked: Asked, directed: bool | None
) -> GraphParts:
    """The graph of a table of which `read` gives a column. Only those that are needed are read."""
    chosen, column = choose(names, len(names), asked), cache(read)
    if len(names) > 2 and not are_named(names, asked):
        rows = sampled(len(column(0)), SAMPLE_ROWS)
        sample = [_texts(column(at).iloc[rows]) for at in range(min(len(names), SAMPLE_COLUMNS))]
        check_ends(names, list(zip(*sample, strict=True)), chosen, asked)
    columns = list(map(column, chosen))
    graph = from_columns(columns, list(map(column, direction_columns(names, directed))), directed)
    return described(graph, names, range(len(names)), chosen, columns)


def sampled(count: int, most: int) -> NDArray[np.intp]:
    """The first rows, to show, and random others: a fixed step would never meet both edges of a node on a path."""
    if count <= most:
        return np.arange(count)
    return np.union1d(np.arange(3), np.random.default_rng(count).integers(count, size=most))


def _texts(column: pd.Series) -> list[str]:
    """Cells as a file would hold them."""

    def text(cell: Any) -> str:
        if isinstance(cell, bool | float) and cell % 1 == 0:
            return str(int(cell))
        return str(cell) if isinstance(cell, Hashable) else "{…}"

    return ["" if missing else text(cell) for cell, missing in zip(column.tolist(), column.isna(), strict=True)]


def direction_columns(names: Sequence[Hashable], directed: bool | None) -> list[int]:
    """The columns that may give each edge's direction."""
    return [at for name in _TYPE_NAMES for at in named(names, name)] if directed is None else []


def from_columns(columns: list[Any], types: list[Any], directed: bool | None, nodes: Any = ()) -> GraphParts:
    """The graph of sources, targets, and any kinds and sites, with the directions that one of `types` may state."""
    both_ways = next((found for found in map(_both_ways, types) if found is not None), np.array([False]))
    if both_ways.any() and not both_ways.all():
        forth = [pd.Series(column) for column in columns]
        back = [column[both_ways] for column in [forth[1], forth[0], *forth[2:]]]
        columns = [pd.concat(pair) for pair in zip(forth, back, strict=True)]
    directed = not both_ways.all() if directed is None else directed
    return from_edges(*columns[:3], directed=directed, nodes=nodes, sites=columns[3] if len(columns) > 3 else None)


def _both_ways(types: Any) -> NDArray[np.bool_] | None:
    """Whether each edge goes both ways. None if the column holds something other than directions."""
    codes, distinct = pd.Series(types).factorize(use_na_sentinel=False)
    words = ["" if pd.isna(word) else str(word).casefold() for word in distinct]
    found = [_DIRECTION.fullmatch(re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", word))) for word in words]
    if not any(found):
        return None
    if strays := [word for word, match in zip(words, found, strict=True) if word.strip() and not match]:
        raise InputError(
            f"The Type column gives directions, but also holds {shown(strays[0])}.",
            "Make it Directed or Undirected, or pass directed= to ignore the column.",
        )
    return np.array([bool(match and match["both"]) for match in found])[codes]


def described(
    graph: GraphParts, names: Sequence[Hashable], filled: Iterable[int], chosen: list[int], columns: list[Any]
) -> GraphParts:
    """The graph with a note of what became of each of the `filled` columns, after warnings of what their names say."""

    def name(at: int) -> str:
        return visible(names[at], 60) if at < len(names) and names[at] not in ("", at) else f"column {at}"

    if len(chosen) < 3 and (kinds := [at for at in named(names, "kind") if at not in chosen]):
        warn(f"The column {name(kinds[0])!r} was left out. To give the edges kinds, pass kind={name(kinds[0])!r}.")
    spaces = {found[1] for at in chosen[:2] if (found := re.search(r"_ID\((.+)\)", name(at)))}
    if len(spaces) > 1 and pd.Series(columns[0]).isin(pd.Series(columns[1]).unique()).any():
        warn(f"{name(chosen[0])} and {name(chosen[1])} share ids, each read as one node. Give one of them a prefix.")
    used = [*chosen, *(direction_columns(names, None) if not graph.directed else ())]
    roles = ", ".join(f"{name(at)} as {role}" for at, role in zip(chosen, Asked._fields, strict=False))
    return graph._replace(origin=(("columns", roles), *left_out([name(at) for at in filled if at not in used])))
