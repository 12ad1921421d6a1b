"""Graphs from and to columns, pandas, SciPy and NetworkX. The methods of CsrGraph document them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vyrelab.errors import InputError, InputTypeError, MissingPackageError
from vyrelab.traversal.arcs import NO_SITE, Allowed, Arcs, Edges, GraphParts, Words, check_size, from_kinds
from vyrelab.traversal.columns import DIRECTION_WORDS, Column, choose, named
from vyrelab.traversal.edges import edges_from, site_names, sites_of
from vyrelab.traversal.labels import as_index, encode, positions, shown
from vyrelab.traversal.validation import checked_flag

if TYPE_CHECKING:
    import networkx as nx
    from scipy import sparse


def from_edges(
    sources: Any, targets: Any, kinds: Any = None, *, directed: bool, nodes: Any = (), sites: Any = None
) -> GraphParts:
    directed = checked_flag(directed, "directed")
    if any(isinstance(column, set | frozenset) for column in (sources, targets, kinds, sites)):
        raise InputTypeError("A set has no order, so it cannot be a column of edges.", "Pass lists or arrays.")
    labels, (starts, ends, _) = encode({"sources": sources, "targets": targets, "nodes": nodes})
    names, numbers = (), None
    if kinds is not None:
        distinct, (numbers,) = encode({"kinds": kinds})
        names = tuple(distinct.tolist())
    elif sites is not None:
        raise InputError("Sites were given, but no kinds to tell calls from returns.", "Give each edge's kind too.")
    distinct_sites, places = (None, None) if sites is None else _encode_sites(sites)
    for what, column in ("targets", ends), ("kinds", numbers), ("sites", places):
        if column is not None and len(column) != len(starts):
            raise InputError(
                f"There are {len(starts):,} sources but {len(column):,} {what}.", "Give one of each for every edge."
            )
    arcs = from_kinds(len(labels), starts, ends, numbers if names else None, len(names), mirror=not directed)
    if numbers is None or places is None or distinct_sites is None:
        return GraphParts(arcs, labels, names, directed)
    sited = sites_of(Edges(starts, ends, numbers, places), distinct_sites, mirror=not directed)
    return GraphParts(arcs, labels, names, directed, sited)


def _encode_sites(sites: Any) -> tuple[pd.Index, Words]:
    column = as_index(sites, "sites")
    present, numbers = np.asarray(column.notna()), np.full(len(column), NO_SITE)
    names, (numbers[present],) = encode({"sites": column[present]})
    if names.dtype.kind == "f" and all(site.is_integer() and abs(site) < 2**53 for site in names):
        names = names.astype(np.int64)  # pandas makes floats of integers with gaps
    return names, numbers


def from_pandas(
    frame: pd.DataFrame, source: Column, target: Column, kind: Column, directed: bool | None, site: Column = None
) -> GraphParts:
    if not isinstance(frame, pd.DataFrame):
        raise InputTypeError(f"Expected a DataFrame, got {type(frame).__name__}.", "For arrays, use from_edges.")
    names: list[Any] = frame.columns.tolist()
    # As in pandas, an integer is a name where columns are named by integers.
    asked = [names.index(it) if isinstance(it, int) and it in names else it for it in (source, target, kind)]
    columns = [frame.iloc[:, at] for at in choose(names, len(names), *asked)]
    if directed is None:
        for at in named(names, "Type"):
            if (graph := from_stated_directions(columns, frame.iloc[:, at])) is not None:
                return graph
    sites = None if site is None else frame.iloc[:, choose(names, len(names), asked[0], asked[1], site)[2]]
    return from_edges(*columns, directed=True if directed is None else directed, sites=sites)


def from_stated_directions(columns: list[Any], types: Any) -> GraphParts | None:
    """The graph as Gephi's Type column directs each edge. None if that column holds something else."""
    codes, distinct = pd.Series(types).factorize(use_na_sentinel=False)
    words = ["" if pd.isna(word) else str(word).strip().casefold() for word in distinct]
    if not DIRECTION_WORDS.keys() & words:
        return None
    if strays := sorted(set(words) - DIRECTION_WORDS.keys() - {""}):
        raise InputError(
            f"The Type column gives directions, but also holds {shown(strays[0])}.",
            "Make it Directed or Undirected, or pass directed= to ignore the column.",
        )
    both_ways = np.array([DIRECTION_WORDS.get(word, False) for word in words])[codes]
    if both_ways.all() or not both_ways.any():
        return from_edges(*columns, directed=not both_ways.any())
    forth = [pd.Series(column) for column in columns]
    back = [column[both_ways] for column in [forth[1], forth[0], *forth[2:]]]
    return from_edges(*(pd.concat(pair) for pair in zip(forth, back, strict=True)), directed=True)


def from_scipy(matrix: Any, directed: bool, drop_zeros: bool) -> GraphParts:
    from scipy import sparse

    if not sparse.issparse(matrix):
        raise InputTypeError(
            f"Expected a SciPy sparse array or matrix, got {type(matrix).__name__}.",
            "Wrap a dense adjacency matrix in scipy.sparse.csr_array; for a list of edges, use from_edges.",
        )
    matrix = _validated(matrix)
    node_count = square_size(matrix.shape)
    entries = matrix.tocoo()
    rows, columns = (ends.astype(np.uint32) for ends in (entries.row, entries.col))
    # Blocks and diagonals are padded with zeros, which cannot be told from stored ones. Blocks of one have no padding.
    padded = matrix.format == "dia" or (matrix.format == "bsr" and matrix.blocksize != (1, 1))
    if checked_flag(drop_zeros, "drop_zeros") or padded:
        rows, columns = rows[entries.data != 0], columns[entries.data != 0]
    directed = checked_flag(directed, "directed")
    return GraphParts(
        from_kinds(node_count, rows, columns, mirror=not directed), pd.RangeIndex(node_count), (), directed
    )


def _validated(matrix: Any) -> Any:
    """The matrix, once its indices are checked: SciPy lets wrong ones in, and its C loops then trust them."""
    if matrix.format in ("csr", "csc", "bsr"):
        matrix = matrix.copy()  # the check may rewrite index arrays
        try:
            matrix.check_format(full_check=True)
        except ValueError as error:
            raise InputError(f"The sparse matrix is malformed: {error}.", "Build it again from its entries.") from None
    return matrix


def square_size(shape: tuple[int, ...]) -> int:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(
            f"The matrix is {' x '.join(map(str, shape))}, which is not square.",
            "A graph needs the same nodes as rows and as columns. For two sets of nodes, pass "
            "scipy.sparse.block_array([[None, A], [A.T, None]]) to CsrGraph.from_scipy.",
        )
    check_size(shape[0])
    return int(shape[0])


def from_networkx(graph: nx.Graph, kind: str | None) -> GraphParts:
    if not isinstance(graph, _networkx().Graph):
        raise InputTypeError(f"Expected a NetworkX graph, got {type(graph).__name__}.", "For columns, use from_edges.")
    edges = list(graph.edges(data=True))
    columns = [[edge[0] for edge in edges], [edge[1] for edge in edges]]
    if kind is not None:
        for source, target, attributes in edges:
            if kind not in attributes:
                raise InputError(
                    f"The edge from {shown(source)} to {shown(target)} has no attribute {shown(kind)}.",
                    "Set it on every edge, or leave kind out.",
                )
        columns.append([edge[2][kind] for edge in edges])
    return from_edges(*columns, directed=graph.is_directed(), nodes=list(graph))


def to_pandas(graph: GraphParts) -> pd.DataFrame:
    sources, targets, extra = graph.arcs.sources(), graph.arcs.targets, dict[str, Any]()
    if graph.kinds:
        sources, targets, kinds, sites = edges_from(graph)
        extra["kind"] = as_index(graph.kinds, "kinds").take(kinds)
        if graph.sites is not None:
            extra["site"] = site_names(graph.sites, sites)
    elif graph.arcs.classes is not None:
        extra["kind_mask"] = graph.arcs.classes
    return pd.DataFrame({"source": graph.labels.take(sources), "target": graph.labels.take(targets), **extra})


def to_scipy(arcs: Arcs, allowed: Allowed) -> sparse.csr_array:
    from scipy import sparse

    followed = np.full(arcs.arc_count, arcs.followed(allowed, slice(None)))
    index, size = np.int32 if arcs.arc_count < 1 << 31 else np.int64, arcs.node_count
    matrix = sparse.csr_array((followed, arcs.targets.astype(index), arcs.offsets.astype(index)), shape=(size, size))
    matrix.eliminate_zeros()
    return matrix


def to_networkx(graph: GraphParts) -> nx.Graph:
    networkx, edges = _networkx(), to_pandas(graph)
    attributes = edges.columns[2:].tolist()
    if graph.directed:
        result = networkx.MultiDiGraph() if attributes else networkx.DiGraph()
    else:
        result = networkx.MultiGraph() if attributes else networkx.Graph()
        starts, ends = (positions(graph.labels, edges[end], end) for end in ("source", "target"))
        edges = edges[starts <= ends]
    result.add_nodes_from(graph.labels.tolist())
    rows = zip(*(edges[name].tolist() for name in edges), strict=True)
    result.add_edges_from((source, target, dict(zip(attributes, rest, strict=True))) for source, target, *rest in rows)
    return result


def _networkx() -> Any:
    try:
        import networkx
    except ImportError:
        raise MissingPackageError("NetworkX is not installed.", "pip install networkx") from None
    return networkx
