"""Predecessors and paths, worked out from the levels.

Whichever thread reaches a node first is a matter of chance, so the engines record no parents. Here a node's
predecessor is the first, in the order of the labels, that could have reached it: the same on every device.
"""

from collections.abc import Hashable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from vyrelab.forms import Shown
from vyrelab.traversal.query import Levels, Query

_ARCS_AT_ONCE = 1 << 22


class Path(list[Any], Shown):
    """The labels from a source to a node. `kinds[i]` holds the allowed kinds of the edge from node i to node i + 1.

    >>> Path(["a", "b"], [("calls",)]).to_frame().to_dict("records")
    [{'source': 'a', 'target': 'b', 'kinds': ('calls',)}]
    """

    def __init__(self, labels: Iterable[Any], kinds: Iterable[tuple[Hashable, ...]]) -> None:
        super().__init__(labels)
        self.kinds = list(kinds)

    def to_frame(self) -> pd.DataFrame:
        """A row per step, in the order walked."""
        frame = pd.DataFrame({"source": self[:-1], "target": self[1:], "kinds": self.kinds})
        return frame.set_axis(pd.RangeIndex(1, len(self), name="level"))


def predecessors(query: Query, levels: Levels) -> Levels:
    graph, offsets = query.arcs, query.arcs.offsets
    gives = np.where(levels < 0, -2, levels + 1)  # the level that a node gives its successors
    gives[query.avoid] = -2
    found = np.full(graph.node_count, -1, np.int32)
    cuts = offsets.searchsorted(np.arange(0, graph.arc_count, _ARCS_AT_ONCE, dtype=np.uint32))
    for first, end in pairwise([*cuts, graph.node_count]):
        arcs = slice(offsets[first], offsets[end])
        starts = np.repeat(np.arange(first, end, dtype=np.uint32), np.diff(offsets[first : end + 1]))
        ends = graph.targets[arcs]
        tree = np.flatnonzero((gives[starts] == levels[ends]) & graph.followed(query.allowed, arcs))
        np.minimum.at(found.view(np.uint32), ends[tree], starts[tree])
    return found


def path_to(query: Query, levels: Levels, node: int) -> Path:
    """A shortest path to a reached node. It is walked backwards, so only the arcs into its nodes are read."""
    graph, allowed = query.opposite, query.allowed_kinds
    expanded = np.ones(graph.node_count, bool)
    expanded[query.avoid] = False
    nodes, kinds = [node], []
    for level in range(levels[node] - 1, -1, -1):
        arcs = slice(int(graph.offsets[node]), int(graph.offsets[node + 1]))
        starts = graph.targets[arcs]
        parents = (levels[starts] == level) & expanded[starts] & graph._arcs.followed(query.allowed, arcs)
        node = int(starts[parents].min())
        names = (kind for arc in np.flatnonzero(starts == node) for kind in graph._kinds_of(arcs.start + int(arc)))
        nodes.append(node)
        kinds.append(tuple(kind for kind in dict.fromkeys(names) if allowed is None or kind in allowed))
    return Path(graph.labels[nodes[::-1]].tolist(), kinds[::-1])
