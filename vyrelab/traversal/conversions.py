"""Graphs from columns, SciPy and NetworkX, and to those and pandas. The methods of CsrGraph document them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vyrelab.errors import InputError, InputTypeError, warn
from vyrelab.traversal.arcs import NO_SITE, Allowed, Arcs, Edges, GraphParts, Words, check_size
from vyrelab.traversal.edges import edges_from, site_names, sites_of
from vyrelab.traversal.encoding import encode
from vyrelab.traversal.labels import as_index, positions, shown, shown_few
from vyrelab.traversal.libraries import nx
from vyrelab.traversal.sorting import from_kinds
from vyrelab.traversal.validation import checked_flag
from vyrelab.wording import listed

if TYPE_CHECKING:
    from networkx import Graph
    from scipy import sparse


def from_edges(
    sources: Any, targets: Any, kinds: Any = None, *, directed: bool, nodes: Any = (), sites: Any = None
) -> GraphParts:
    graph = _from_edges(sources, targets, kinds, directed, nodes, sites)
    if graph.labels.inferred_type.startswith("mixed"):
        _warn_of_twins(graph.labels)
    return graph


def _from_edges(sources: Any, targets: Any, kinds: Any, directed: bool, nodes: Any, sites: Any) -> GraphParts:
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


def left_out(names: Sequence[object]) -> tuple[tuple[str, str], ...]:
    """The note, for a graph's `origin`, of columns or attributes that were not read."""
    text = listed(names, len(names))
    reason = "searches count edges" if "weight" in text.lower() else "searches count edges, not weights"
    return (("left out", f"{text}: {reason}"),) if names else ()


def _warn_of_twins(labels: pd.Index) -> None:
    """Warn where a node is text in one place and a number in another, as when pandas gave each column its own type."""
    texts = [label for label in labels if isinstance(label, str)]
    others = {label: label for label in labels if not isinstance(label, str)} if texts else {}
    others |= {it.decode(errors="replace") if isinstance(it, bytes) else str(it): it for it in others}
    numbers = pd.to_numeric(np.array(texts, object), errors="coerce")
    for text, number in zip(texts, numbers, strict=True):
        if (twin := others.get(text, others.get(number))) is not None:
            cause = f"{shown(twin)} and {shown(text)} are of different types, and so two nodes."
            warn(f"{cause} If they are one, give the columns one type, as with .astype(str).")
            return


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
    arcs, origin = from_kinds(node_count, rows, columns, mirror=not directed), left_out(["values"])
    is_weighted = (entries.data != (entries.data != 0)).any()
    return GraphParts(arcs, pd.RangeIndex(node_count), (), directed, origin=origin if is_weighted else ())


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


def from_networkx(graph: Graph, kind: Hashable, site: Hashable = None, directed: bool | None = None) -> GraphParts:
    if not isinstance(graph, nx.Graph):
        raise InputTypeError(f"Expected a NetworkX graph, got {type(graph).__name__}.", "For columns, use from_edges.")
    edges = list(graph.edges(data=True))
    names = list(dict.fromkeys(name for *_, attributes in edges for name in attributes))
    asked = {what: name for what, name in [("kind", kind), ("site", site)] if name is not None}
    for what, name in asked.items():
        if edges and name not in names:
            fix = f"Use one of {shown_few(names)}." if names else "Leave it out: the edges have no attributes."
            raise InputError(f"{what}: the edges have no attribute {shown(name)}.", fix)
    for source, target, attributes in edges if kind is not None else ():
        if kind not in attributes:
            raise InputError(
                f"The edge from {shown(source)} to {shown(target)} has no attribute {shown(kind)}.",
                "Set it on every edge, or leave kind out.",
            )
    kinds = None if kind is None else [attributes[kind] for *_, attributes in edges]
    sites = None if site is None else [None if (it := attributes.get(site)) == "" else it for *_, attributes in edges]
    ends = [edge[0] for edge in edges], [edge[1] for edge in edges]
    directed = graph.is_directed() if directed is None else directed
    parts = _from_edges(*ends, kinds, directed, list(graph), sites)
    used = [("attributes", ", ".join(f"{name} as {what}" for what, name in asked.items()))] if asked else []
    return parts._replace(origin=(*used, *left_out([name for name in names if name not in asked.values()])))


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


def to_networkx(graph: GraphParts) -> Graph:
    edges = to_pandas(graph)
    attributes = edges.columns[2:].tolist()
    if graph.directed:
        result = nx.MultiDiGraph() if attributes else nx.DiGraph()
    else:
        result = nx.MultiGraph() if attributes else nx.Graph()
        starts, ends = (positions(graph.labels, edges[end], end) for end in ("source", "target"))
        edges = edges[starts <= ends]
    result.add_nodes_from(graph.labels.tolist())
    rows = zip(*(edges[name].tolist() for name in edges), strict=True)
    result.add_edges_from((source, target, dict(zip(attributes, rest, strict=True))) for source, target, *rest in rows)
    return result
