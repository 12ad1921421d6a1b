"""Paths, worked out from the predecessors."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from vyrelab.forms import Shown
from vyrelab.traversal.arcs import NO_SITE, Sites
from vyrelab.traversal.callees import MOST_PATH_STEPS, callees_of
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.edges import site_of
from vyrelab.traversal.product import Route
from vyrelab.traversal.query import Levels
from vyrelab.traversal.summaries import Summaries


class Path(list[Any], Shown):
    """The labels from a source to a node.

    Step i joins nodes i and i + 1. `kinds[i]` holds the allowed kinds of its edge, `backward[i]` says whether it was
    taken against its arrow, and with matched calls `sites[i]` is its site, or None.

    >>> Path(["a", "b"], [("calls",)], [True]).to_frame().to_dict("records")
    [{'source': 'b', 'target': 'a', 'kinds': ('calls',)}]
    """

    def __init__(
        self,
        labels: Iterable[Any],
        kinds: Iterable[tuple[Hashable, ...]],
        backward: Iterable[bool] = (),
        sites: Iterable[Any] | None = None,
        directed: bool = True,
    ) -> None:
        super().__init__(labels)
        self.kinds = list(kinds)
        self.backward = list(backward) or [False] * len(self.kinds)
        self.sites = None if sites is None else list(sites)
        self.directed = directed

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A released pickle has only the kinds, and so does not know which way its edges point.
        vars(self).update({"backward": [False] * len(state["kinds"]), "sites": None, "directed": False} | state)

    def to_frame(self) -> pd.DataFrame:
        """A row per step, in the order walked, with each edge as it is stored."""
        ends = [pair[::-1] if back else pair for pair, back in zip(pairwise(self), self.backward, strict=True)]
        columns = {"source": [pair[0] for pair in ends], "target": [pair[1] for pair in ends], "kinds": self.kinds}
        frame = pd.DataFrame(columns)
        if self.sites is not None:
            frame["site"] = pd.Series(self.sites, dtype=object)
        return frame.set_axis(pd.RangeIndex(1, len(self), name="level" if self.sites is None else "step"))


class _Hop(NamedTuple):
    """A step of a path, in numbers."""

    start: int
    end: int
    kinds: int
    backward: bool
    site: int = int(NO_SITE)


def path_to(graph: CsrGraph, route: Route, parents: Levels, node: int) -> Path:
    """A shortest walk to a reached node. `parents` are as `predecessors` gives them."""
    walked = [(node, 0)]
    while (parent := int(parents[walked[-1][1] * route.stride + walked[-1][0]])) >= 0:
        walked.append(divmod(parent, route.automaton.state_count))
    hops = []
    for (start, before), (end, after) in pairwise(reversed(walked)):
        step, arcs = route.automaton.moves[before, after], route.graph._arcs
        forward = arcs.kinds_between(start, end) & step.forward
        hops.append(_Hop(start, end, forward or arcs.kinds_between(end, start) & step.backward, not forward))
    sites = None
    if route.summaries is not None and graph._parts.sites is not None:
        hops, names = list(_opened(route.summaries, graph._parts.sites, hops)), graph._parts.sites.names
        sites = [None if hop.site == NO_SITE else names[hop.site : hop.site + 1].item() for hop in hops]
    named = {bits: () if graph._arcs.classes is None else graph._kinds_in(bits) for bits in {hop.kinds for hop in hops}}
    labels = graph.labels[[walked[-1][0], *(hop.end for hop in hops)]].tolist()
    return Path(labels, [named[hop.kinds] for hop in hops], [hop.backward for hop in hops], sites, graph.directed)


def _opened(summaries: Summaries, sites: Sites, hops: list[_Hop]) -> Iterator[_Hop]:
    """The hops with each summary replaced by what it stands for, and each other hop by one edge, with its site."""
    room = MOST_PATH_STEPS
    for hop in hops:
        source, target = (hop.end, hop.start) if hop.backward else (hop.start, hop.end)
        if (kind := (hop.kinds & -hop.kinds).bit_length() - 1) != summaries.kind:
            yield hop._replace(kinds=1 << kind, site=site_of(sites, source, target, kind))
            continue
        rows = np.array(callees_of(summaries).opened(source, target, room))[:: -1 if hop.backward else 1]
        room -= len(rows)
        columns = (*summaries.edges.take(rows), (rows >= summaries.stored) != hop.backward)
        for start, end, kind, site, backward in zip(*(column.tolist() for column in columns), strict=True):
            ends = (end, start) if hop.backward else (start, end)
            yield _Hop(*ends, 1 << kind, backward, site)
