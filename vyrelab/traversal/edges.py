"""A graph as a table of edges, and back. Sites live here, as one arc may have any number of them."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vyrelab.traversal.arcs import MASK_BITS, NO_SITE, Edges, GraphParts, Sites, Words, arc_kinds, ranges
from vyrelab.traversal.sorting import from_kinds


def kind_count(graph: GraphParts) -> int:
    """How many kinds there are to number: the named ones, the bits of a raw mask, or the one of an untyped graph."""
    return len(graph.kinds) or (1 if graph.arcs.classes is None else MASK_BITS)


def edges_from(graph: GraphParts, nodes: NDArray[np.integer[Any]] | None = None) -> Edges:
    """The edges that leave these sorted nodes, or every edge, in the order of their sources."""
    sources, arcs = (graph.arcs.sources(), slice(None)) if nodes is None else graph.arcs.leaving(nodes)
    place, kinds = arc_kinds(graph.arcs, arcs)
    edges = Edges(sources[place], graph.arcs.targets[arcs][place], kinds, np.broadcast_to(NO_SITE, len(kinds)))
    if graph.sites is None:
        return edges
    sited = graph.sites.edges
    if nodes is not None:
        first, end = (sited.sources.searchsorted(nodes.astype(np.uint32), side) for side in ("left", "right"))
        sited = sited.take(ranges(first, end - first))
    return _distinct(joined(edges.take(~np.isin(kinds, sited.kinds)), sited))


def joined(*tables: Edges) -> Edges:
    return Edges(*map(np.concatenate, zip(*tables, strict=True)))


def turned(edges: Edges) -> Edges:
    return edges._replace(sources=edges.targets, targets=edges.sources)


def sites_of(edges: Edges, names: pd.Index, *, mirror: bool) -> Sites:
    """The sites of these edges. `mirror` adds every edge's opposite."""
    edges = edges.take(np.isin(edges.kinds, np.unique(edges.kinds[edges.sites != NO_SITE])))
    return Sites(_distinct(joined(edges, turned(edges)) if mirror else edges), names)


def site_of(sites: Sites, *edge: int) -> int:
    """The first site of the edge with this source, target and kind."""
    first, end = 0, len(sites.edges.sites)
    for column, value in zip(sites.edges, map(np.uint32, edge), strict=False):
        first, end = (first + int(column[first:end].searchsorted(value, side)) for side in ("left", "right"))
    return int(sites.edges.sites[first] if first < end else NO_SITE)


def site_names(sites: Sites, numbers: Words) -> Any:
    """Sites by name, as a pandas array that has missing values."""
    return nullable(sites.names).take(numbers.view(np.int32), allow_fill=True)


def nullable(labels: pd.Index) -> Any:
    """Labels as an array that can take a missing value, which would otherwise round large integers to floats."""
    return pd.array(labels.to_numpy()) if labels.dtype.kind in "iu" else labels.array


def part_of(graph: GraphParts, nodes: NDArray[np.bool_], edges: Edges) -> GraphParts:
    """The graph of these nodes, with those of these edges that join two of them. It keeps the names of all kinds."""
    edges = edges.take(nodes[edges.sources] & nodes[edges.targets])
    number = nodes.cumsum(dtype=np.uint32) - np.uint32(1)
    edges = edges._replace(sources=number[edges.sources], targets=number[edges.targets])
    labels, mirror = graph.labels[nodes], not graph.directed
    kinds = None if graph.arcs.classes is None else edges.kinds
    arcs = from_kinds(len(labels), edges.sources, edges.targets, kinds, kind_count(graph), mirror=mirror)
    sites = None if graph.sites is None else sites_of(edges, graph.sites.names, mirror=mirror)
    return GraphParts(arcs, labels, graph.kinds, graph.directed, sites)


def _distinct(edges: Edges) -> Edges:
    edges = edges.take(np.lexsort(edges[::-1]))
    return edges.take(np.any([np.diff(column, prepend=-1) != 0 for column in edges], axis=0))
