"""The picture of a search: a column for each level, and one shortest way to each node that is drawn.

It is a tree of places, as with a pattern or matched calls a walk may pass a node twice, or pass one that it does not
reach. A box is a node at a level.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
from numpy.typing import NDArray

from vyrelab.render import networks
from vyrelab.render.dot import Arrow, Box, Cluster, Diagram
from vyrelab.render.palette import BLUE, GREY
from vyrelab.traversal.product import Product
from vyrelab.traversal.query import Outcome
from vyrelab.traversal.results import BfsResult
from vyrelab.traversal.strategies import predecessors
from vyrelab.wording import counted, visible

WHOLE = 32  # a search that reaches no more nodes is drawn whole
LEVELS, PER_LEVEL, PATH_STEPS = 4, 7, 12


def node_of(key: str) -> int:
    """The node that a key begins with or, for an arrow, the one that it leads to."""
    return int(key.rpartition(">")[2].partition("@")[0])


class SearchTree:
    """A search from one node. A box has the key "node@level", an arrow on the path "box>box", and a level "level 2"."""

    def __init__(self, result: BfsResult, product: Product, outcome: Outcome) -> None:
        self._result, self._graph, self._route = result, result.graph, product.route
        if product.state_count == 1:
            levels, parents = result.levels, result.predecessors
        else:  # a result has only those of the state that matches
            levels = outcome.levels()
            parents = predecessors(product, levels, result.device)
        nodes, states = np.divmod(parents, product.state_count)
        self._parents = np.where(nodes < 0, -1, states * self._route.stride + nodes)
        self._levels, self._sizes = levels, result.per_level().frontier.to_numpy()
        self._children = np.bincount(self._parents + 1, minlength=len(self._parents) + 1)[1:]
        self._root = int((self._levels == 0).argmax())
        places = min(int((self._levels >= 0).sum()), result.reached_count * result.depth)
        self._whole = result.reached_count <= WHOLE and places <= 3 * WHOLE

    def key(self, place: int) -> str:
        return f"{self._node(place)}@{self._levels[place]}"

    def drawn(self, level: int, target: int | None) -> tuple[Diagram, list[str]]:
        """The levels around `level`, the path to a reached `target` and what lies past it; and the keys of the path."""
        links = self._around(level)
        path = [] if target is None else [*self._ancestry(target)][::-1]
        path = [place for k, place in enumerate(path) if not k or place in links or len(path) - k <= PATH_STEPS]
        links |= {place: before for before, place in pairwise(path)}
        if target is not None:
            onward = np.flatnonzero(self._parents == target)
            links |= dict.fromkeys(_best(onward, self._children[onward], PER_LEVEL), target)
        marked = [*map(self.key, path), *(f"{self.key(a)}>{self.key(b)}" for a, b in pairwise(path))]

        columns: dict[int, dict[str, Box]] = {}
        for place in sorted({self._root, *links}, key=lambda place: (self._levels[place], place)):
            columns.setdefault(int(self._levels[place]), {}).setdefault(self.key(place), self._box(place))
        clusters = [self._column(k, list(boxes.values()), k == level) for k, boxes in columns.items()]
        nodes = np.unique([self._node(place) for place in (self._root, *links)])
        among = networks.edges_of(self._graph.subgraph(self._graph.labels[nodes]))
        edges = {(int(nodes[source]), int(nodes[target])): each for (source, target), each in among.items()}
        arrows = {arrow.key: arrow for arrow in (self._arrow(a, b, edges) for b, a in sorted(links.items()))}
        shown = [arrow if key in marked else replace(arrow, key="") for key, arrow in arrows.items()]
        caption = [] if self._whole else ["some of the nodes reached: those that lead to most others"]
        if len(shown) > PER_LEVEL and len(labels := {arrow.label for arrow in shown}) == 1 and shown[0].label:
            shown, caption = [replace(arrow, label="") for arrow in shown], [*caption, f"every edge: {labels.pop()}"]
        return Diagram([], shown, clusters, caption, across=True), marked

    def _around(self, level: int) -> dict[int, int]:
        """Some places, each with the one that it hangs from: its parent or, if that is too far back, the source."""
        present = np.flatnonzero(self._sizes[1:]) + 1  # a pattern may skip levels
        start = 0 if self._whole else max(0, min(int(present.searchsorted(level)) - 1, len(present) - LEVELS))
        floor, links = int(present[start]) if start else 0, dict[int, int]()
        for k in present[start : None if self._whole else start + LEVELS].tolist():
            nodes = np.flatnonzero(self._result.levels == k)
            score = self._children[nodes] + len(self._parents) * np.isin(self._parents[nodes], list(links))
            for node in _best(nodes, score, WHOLE if self._whole else PER_LEVEL * (2 if k == level else 1)):
                climbed = list(islice(self._ancestry(node), 1 + (k if self._whole else min(LEVELS, k - floor))))
                links |= dict(pairwise(climbed))
                if (height := self._levels[top := climbed[-1]]) > 0:
                    links.setdefault(top, int(self._parents[top]) if height == 1 else self._root)
        return links

    def _ancestry(self, place: int) -> Iterator[int]:
        while place >= 0:
            yield place
            place = int(self._parents[place])

    def _node(self, place: int) -> int:
        return place % self._route.stride

    def _is_reached(self, place: int) -> bool:
        return bool(self._levels[self._node(place)] == self._levels[place])

    def _box(self, place: int) -> Box:
        key, level, node = self.key(place), int(self._levels[place]), self._node(place)
        label, onward = self._graph.labels[node], int(self._children[place])
        detail, tip = "", f"{visible(label)}, level {level:,}"
        if level and not self._is_reached(place):
            detail, tip = "passed", f"{tip}: on the way, but no match ends here in so many steps"
        elif onward and self._route.automaton.state_count == 1:
            detail, tip = f"+{onward:,}", f"{tip}: {counted(onward, 'node')} of the next level came from it"
        return Box(_id(key), visible(label, networks.NAME_WIDTH), detail, dark=not level, key=key, tip=tip)

    def _column(self, level: int, boxes: list[Box], chosen: bool) -> Cluster:
        count = int(self._sizes[level]) if level < len(self._sizes) else 0
        shown = sum(self._levels[node_of(box.key)] == level for box in boxes)
        title = f"level {level:,}: {shown} of {count:,}" if shown < count else f"level {level:,}"
        look = (BLUE, 1.5, 0.13) if chosen else (GREY, 0.5, 0.06)
        return Cluster(title, boxes, *look, key=f"level {level}", tip=f"Level {level:,}: {counted(count, 'node')}")

    def _arrow(self, before: int, after: int, edges: networks.EdgesByEnds) -> Arrow:
        ends, key = (_id(self.key(before)), _id(self.key(after))), f"{self.key(before)}>{self.key(after)}"
        if (steps := int(self._levels[after] - self._levels[before])) > 1:
            return Arrow(*ends, f"{steps:,} steps", key=key)
        (state, start), (next_state, end) = (divmod(place, self._route.stride) for place in (before, after))
        step = self._route.automaton.moves[state, next_state]
        for kinds, pair, turned in (step.forward, (start, end), False), (step.backward, (end, start), True):
            if taken := [edge for edge in edges.get(pair, ()) if kinds >> edge.kind & 1]:
                arrow = networks.arrow(*ends, taken, self._graph.directed)
                return replace(arrow, key=key, points="back" if turned and self._graph.directed else arrow.points)
        points = "back" if self._result.direction == "in" else "forward"
        return Arrow(*ends, "call … return", key=key, points=points)  # no edge, so a summary


def _best(places: NDArray[np.intp], score: NDArray[np.intp], count: int) -> list[int]:
    return places[np.argsort(-score, kind="stable")[:count]].tolist()


def _id(key: str) -> str:
    return f"n{key.replace('@', '_')}"
