"""Search, look at what was reached level by level, and follow a path."""

from collections.abc import Iterator
from typing import Any

import ipywidgets as w
import numpy as np
import pandas as pd
import traitlets

from vyrelab.errors import InputError, InputTypeError, LimitError
from vyrelab.render.dot import Diagram
from vyrelab.render.views import html
from vyrelab.runtime.devices import DeviceLike
from vyrelab.runtime.profile import Profile
from vyrelab.traversal.csr import DIRECTIONS, CsrGraph, check_graph
from vyrelab.traversal.labels import as_index, hint, is_several, position, positions, shown
from vyrelab.traversal.paths import Path
from vyrelab.traversal.product import product_of
from vyrelab.traversal.query import STRATEGIES, parse
from vyrelab.traversal.results import BfsResult
from vyrelab.traversal.strategies import search
from vyrelab.widgets import search_views, views
from vyrelab.widgets.field import Field
from vyrelab.widgets.names import Names
from vyrelab.widgets.panel import Panel, Setting, control, measure_box, row
from vyrelab.widgets.search_fields import KindsField, MatchedField, NodeField, PatternField
from vyrelab.widgets.search_tree import SearchTree, node_of
from vyrelab.wording import visible


class _Label(Setting):
    """A node's label, or None."""

    def __set__(self, panel: Any, label: Any) -> None:
        if is_several(label, panel.graph.labels):
            raise InputTypeError(f"{self._name} is one label.", "For several sources, call vl.bfs.")
        super().__set__(panel, label.item() if isinstance(label, np.number | np.str_ | np.bool_) else label)


class BfsExplorer(Panel):
    """Search a graph from one node. Each change searches again; kernels are timed only while `measuring` is set.

    Click a node in the picture for the path to it, and double-click to search from it.
    The options are those of `bfs`, whose `max_iters` is `depth` here.

    >>> import vyrelab as vl
    >>> graph = vl.CsrGraph.from_edges(["a", "b", "a"], ["b", "c", "c"], ["calls", "calls", "imports"])
    >>> explorer = vl.widgets.BfsExplorer(graph, "a")
    >>> explorer.level = 1
    >>> explorer.frontier.tolist()
    ['b', 'c']
    >>> explorer.allow, explorer.target = ["calls"], "c"
    >>> explorer.path
    ['a', 'b', 'c']
    """

    source, target = _Label(), _Label()
    direction, strategy, level, measuring, pattern, matched = (Setting() for _ in range(6))
    result = traitlets.Instance(BfsResult, allow_none=True, read_only=True)
    path = traitlets.Instance(Path, allow_none=True, read_only=True)
    profile = traitlets.Instance(Profile, allow_none=True, read_only=True)

    def __init__(
        self,
        graph: CsrGraph,
        source: Any = None,
        *,
        target: Any = None,
        allow: Any = None,
        direction: str = "out",
        depth: int | None = None,
        strategy: str = "auto",
        pattern: str | None = None,
        matched: Any = None,
        device: DeviceLike = None,
    ) -> None:
        super().__init__()
        check_graph(graph)
        self.graph, self._device, self._names = graph, device, Names(graph.labels)
        self._tree: SearchTree | None = None
        self._reached: tuple[np.ndarray, Names] | None = None

        self._source = NodeField("Source", graph, self._names)
        self._target = NodeField("Path to", graph, self._names, self._distance)
        self._allow, self._pattern, self._matched = KindsField(graph), PatternField(graph), MatchedField(graph)
        self._depth = Field("Depth", "no limit", "0 0 10.5em")
        self._direction = control(w.Dropdown, "Direction", options=DIRECTIONS)
        self._strategy = control(w.Dropdown, "Strategy", options=STRATEGIES)
        self._measuring = measure_box("Time the kernels of each search")
        self._level = control(w.IntSlider, "Level", "22em", max=0, continuous_update=False)
        self._back = self._button("Previous", lambda: setattr(self, "level", self.level - 1))
        self._forward = self._button("Next", lambda: setattr(self, "level", self.level + 1))
        self._headline = self._view("headline")
        words = {"label": "What the search reached", "placeholder": "Find among the reached"}
        words |= {"once": "show its path", "twice": "search from it"}
        self._picture = self._canvas("reached", self._pick, self._among_reached, **words)
        self._route, self._nodes = self._view("path"), self._view("frontier")
        self._summary, self._kernels = self._view("search"), self._view("profile")
        self._allow.layout.display = None if graph.kinds else "none"
        self._matched.layout.display = None if len(graph.sites) else "none"
        self.children = [
            row(self._source, self._target, self._direction, self._depth),
            row(self._allow, self._pattern, self._matched),
            self._status(self._headline),
            *(self._picture, self._route),
            row(self._level, self._back, self._forward, self._strategy, self._measuring),
            *(self._nodes, self._summary, self._kernels),
        ]
        self.source, self.target, self.allow, self.direction = source, target, allow, direction
        self.depth, self.strategy, self.pattern, self.matched = depth, strategy, pattern, matched
        self._search()
        self._on_change(self._search, self._source, self._allow, self._pattern, self._matched, self._depth)
        self._on_change(self._search, self._direction, self._strategy, self._measuring)
        self._on_change(self._show_level, self._level)
        self._on_change(self._show_path, self._target)

    @property
    def allow(self) -> tuple[Any, ...]:
        """The kinds of edge that are followed. Setting None allows all."""
        return self._allow.value

    @allow.setter
    def allow(self, kinds: Any) -> None:
        known = as_index(self.graph.kinds, "kinds")
        several = is_several(kinds, known) or (isinstance(kinds, tuple) and kinds not in self.graph.kinds)
        chosen = self.graph.kinds if kinds is None else tuple(kinds) if several else (kinds,)
        for kind in chosen:
            if position(known, kind) is None:
                fix = hint(known, kind) if len(known) else "Leave it out: this graph has no named kinds."
                raise InputError(f"allow cannot be {shown(kind)}.", fix)
        self._allow.value = tuple(dict.fromkeys(chosen))

    @property
    def depth(self) -> int | None:
        """The search's `max_iters`."""
        if (text := (self._depth.value or "").strip()) and not text.isdecimal():
            raise InputError(f"The depth {text!r} is no whole number.", "Type one, or nothing for no limit.")
        return int(text) if text else None

    @depth.setter
    def depth(self, depth: int | None) -> None:
        self._depth.value = None if depth is None else str(depth)

    @property
    def frontier(self) -> pd.Index | None:
        """The labels at the chosen level, or None if there are no levels."""
        if self.result is None or self._tree is None:
            return None
        return self.graph.labels[self.result.levels == self.level]

    def _search(self) -> None:
        result = profile = tree = None
        depth, allow = self.depth, None if len(self.allow) == len(self.graph.kinds) else list(self.allow)
        self._target_node()  # an unknown one is refused before anything is shown
        sources = self.graph.labels[[] if self.source is None else positions(self.graph.labels, self.source, "Source")]
        # With no source it still runs, so that a bad option is refused in its own box and not later in the source's.
        device = self._device if len(sources) else "reference"
        options = self.direction, depth, self.strategy, self.pattern, self.matched
        product = product_of(query := parse(self.graph, sources, allow, None, None, None, *options))
        found = BfsResult(query, outcome := search(product, device))
        if self.source is not None:
            result, profile = found, found.profile() if self.measuring else None
            tree = None if self.strategy == "forward_or_changed" else SearchTree(found, product, outcome)
        self._tree, self._reached = tree, None
        self.set_trait("result", result)
        self.set_trait("profile", profile)
        self._headline.value = search_views.headline(result, tree is not None)
        self._kernels.value = html(profile) if profile else ""
        self._level.max = len(found.per_level()) - 1 if tree else 0
        self._show_level(draw=False)
        self._show_path()

    def _show_level(self, draw: bool = True) -> None:
        self._back.disabled, self._forward.disabled = self.level == 0, self.level == self._level.max
        self._level.disabled = self._tree is None
        self._summary.value = html(self.result, level=self.level) if self.result else ""
        self._nodes.value = ""
        if self.result and self._tree:
            facts = self.result.per_level().loc[self.level]
            self._nodes.value = search_views.frontier(self.level, facts, self.frontier)
        if draw:
            self._draw(f"level {self.level}")

    def _show_path(self) -> None:
        path, said, node = None, "", self._target_node()
        if node is not None and self.result:
            name = visible(self.target, 120)
            if not self.result.reached[node]:
                said = f"The search did not reach {name}. It was {self.result.status}."
            elif self._tree is None:
                said = f"The search reached {name}, but this strategy gives no paths."
            else:
                try:
                    path = self.result.path_to(self.target)
                except LimitError as error:  # with its calls opened up; the picture still has it
                    said = f"{error.cause} {error.fix}"
        self.set_trait("path", path)
        self._route.value = html(path) if path else views.hint(said) if said else ""
        self._draw()

    def _draw(self, reveal: str | None = None) -> None:
        """Scroll to `reveal`, or else to the end of the path or to the source."""
        if self.result is None or self._tree is None:
            note = "This strategy gives no levels to draw." if self.result else "What it reaches is drawn here."
            self._picture.show(Diagram([], [], caption=[note]))
            return
        node = self._target_node()
        node = node if node is not None and self.result.reached[node] else None
        diagram, path = self._tree.drawn(self.level, node)
        end = diagram.every_box[0].key if node is None else self._tree.key(node)
        self._picture.show(diagram, {"chosen": path}, reveal or end)

    def _pick(self, key: str, twice: bool) -> None:
        if key.startswith("level "):
            self.level = int(key.removeprefix("level "))
            self._show_level()
            return
        (label,) = self.graph.labels[[node_of(key)]].tolist()
        if not twice:
            self.target = label
            self._show_path()
            return
        before = self.source, self.target, self.level
        self.source, self.target, self.level = label, None, 0
        try:
            self._search()
        except BaseException:
            self.source, self.target, self.level = before
            raise

    def _target_node(self) -> int | None:
        return None if self.target is None else int(positions(self.graph.labels, self.target, "Path to")[0])

    def _distance(self, node: int) -> str:
        if self.result is None or self._tree is None:
            return ""
        return f"  · level {self.result.levels[node]:,}" if self.result.reached[node] else "  · not reached"

    def _among_reached(self, text: str) -> Iterator[tuple[str, str]]:
        if self.result is None:
            return
        if self._reached is None:
            nodes = np.flatnonzero(self.result.reached)
            self._reached = (
                nodes,
                self._names if len(nodes) == self.graph.node_count else Names(self.graph.labels[nodes]),
            )
        nodes, names = self._reached
        for k in names.holding(text):
            yield str(nodes[k]), f"{self.graph.labels[nodes[k]]}{self._distance(nodes[k])}"

    def __repr__(self) -> str:
        return f"<BfsExplorer: source={self.source!r}, direction={self.direction!r}, level={self.level}>"
