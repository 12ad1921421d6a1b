"""Search, step through the levels, and draw a path."""

import ast
from contextlib import suppress
from typing import Any

import ipywidgets as w
import numpy as np
import pandas as pd
import traitlets

from vyrelab.errors import InputError, InputTypeError
from vyrelab.render.views import html
from vyrelab.runtime.devices import DeviceLike
from vyrelab.runtime.profile import Profile
from vyrelab.traversal.bfs import bfs
from vyrelab.traversal.csr import DIRECTIONS, CsrGraph
from vyrelab.traversal.labels import is_several, positions
from vyrelab.traversal.paths import Path
from vyrelab.traversal.query import STRATEGIES
from vyrelab.traversal.results import BfsResult
from vyrelab.widgets import views
from vyrelab.widgets.panel import Panel, Setting, choose, control, measure_box, row


class _Label(Setting):
    """A node's label, typed as text. An empty box is None."""

    def __get__(self, panel: Any, owner: type | None = None) -> Any:
        return self if panel is None else _label(panel.graph, super().__get__(panel))

    def __set__(self, panel: Any, label: Any) -> None:
        if is_several(label):
            raise InputTypeError(f"{self._name} is one label.", "For several sources, call vl.bfs.")
        label = label.item() if isinstance(label, np.generic) else label
        text = str(label) if _label(panel.graph, str(label)) == label else repr(label)
        super().__set__(panel, "" if label is None else text)


def _label(graph: CsrGraph, text: str) -> Any:
    """The label that was typed: `7` is the number and `(0, 1)` the tuple if the graph has that node, else text."""
    with suppress(ValueError, SyntaxError, TypeError, OverflowError, MemoryError, RecursionError):
        if (literal := ast.literal_eval(text.strip())) in graph.labels and not isinstance(literal, bool):
            return literal
    return text.strip() or None


class BfsExplorer(Panel):
    """Search a graph from one node. Each change searches again; kernels are timed only while `measuring` is set.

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
    direction, strategy, level, measuring = Setting(), Setting(), Setting(), Setting()
    result = traitlets.Instance(BfsResult, allow_none=True, read_only=True)
    path = traitlets.Instance(Path, allow_none=True, read_only=True)
    profile = traitlets.Instance(Profile, allow_none=True, read_only=True)

    def __init__(
        self,
        graph: CsrGraph,
        source: Any = None,
        *,
        allow: Any = None,
        direction: str = "out",
        device: DeviceLike = None,
    ) -> None:
        super().__init__()
        if not isinstance(graph, CsrGraph):
            raise InputTypeError(f"Expected a CsrGraph, got {type(graph).__name__}.", "Make one with vl.read_graph.")
        self.graph, self._device = graph, device
        self._per_level: pd.DataFrame | None = None

        box = {"continuous_update": False}
        self._source = control(w.Text, "Source", "22em", placeholder="a node, then Enter", **box)
        self._target = control(w.Text, "Path to", "22em", placeholder="a node, then Enter", **box)
        self._depth = control(w.Text, "Depth", "9em", placeholder="no limit", **box)
        kinds = [(str(kind), kind) for kind in graph.kinds]
        self._allow = control(w.SelectMultiple, "Kinds", options=kinds, value=graph.kinds, rows=min(len(kinds), 5))
        self._direction = control(w.Dropdown, "Direction", options=DIRECTIONS)
        self._strategy = control(w.Dropdown, "Strategy", options=STRATEGIES)
        self._measuring = measure_box("Time the kernels of each search")
        self._level = control(w.IntSlider, "Level", "22em", max=0, **box)
        self._back = self._button("Previous", lambda: setattr(self, "level", self.level - 1))
        self._forward = self._button("Next", lambda: setattr(self, "level", self.level + 1))
        self._summary, self._nodes = self._view("search"), self._view("frontier")
        self._route, self._kernels = self._view("path"), self._view("profile")
        query = w.VBox([row(self._source, self._depth), row(self._direction, self._strategy, self._measuring)])
        search = [row(query, self._allow) if kinds else row(query), self._message, self._summary]
        levels = [row(self._level, self._back, self._forward), self._nodes]
        self.children = [*search, *levels, self._target, self._route, self._kernels]
        self.source, self.allow, self.direction = source, allow, direction
        self._search()
        options = self._source, self._allow, self._depth, self._direction, self._strategy, self._measuring
        self._on_change(self._search, *options)
        self._on_change(self._show_level, self._level)
        self._on_change(self._show_path, self._target)

    @property
    def allow(self) -> tuple[Any, ...]:
        """The kinds of edge that are followed. Setting None allows all."""
        return self._allow.value

    @allow.setter
    def allow(self, kinds: Any) -> None:
        several = is_several(kinds) or (isinstance(kinds, tuple) and kinds not in self.graph.kinds)
        choose(self._allow, self.graph.kinds if kinds is None else tuple(kinds) if several else (kinds,), "allow")

    @property
    def depth(self) -> int | None:
        """The search's `max_iters`."""
        if (text := self._depth.value.strip()) and not text.isdecimal():
            raise InputError(f"The depth {text!r} is no whole number.", "Type one, or nothing for no limit.")
        return int(text) if text else None

    @depth.setter
    def depth(self, depth: int | None) -> None:
        self._depth.value = "" if depth is None else str(depth)

    @property
    def frontier(self) -> pd.Index | None:
        """The labels at the chosen level, or None if there are no levels."""
        if self.result is None or self._per_level is None:
            return None
        return self.graph.labels[self.result.levels == self.level]

    def _search(self) -> None:
        result = profile = per_level = None
        depth, allow = self.depth, list(self.allow) if self.graph.kinds else None
        if self.source is not None:
            options = {"direction": self.direction, "strategy": self.strategy, "device": self._device}
            result = bfs(self.graph, self.source, allow, max_iters=depth, **options)
            profile = result.profile() if self.measuring else None
            per_level = None if self.strategy == "forward_or_changed" else result.per_level()
        self._per_level = per_level
        self.set_trait("result", result)
        self.set_trait("profile", profile)
        self._kernels.value = html(profile) if profile else ""
        self._level.max = 0 if per_level is None else len(per_level) - 1
        self._show_level()
        self._show_path()

    def _show_level(self) -> None:
        self._back.disabled, self._forward.disabled = self.level == 0, self.level == self._level.max
        self._level.disabled = self._per_level is None
        waiting = views.hint("Type a source to search from.")
        self._summary.value = html(self.result, level=self.level) if self.result else waiting
        if self._per_level is None:
            self._nodes.value = views.hint("This strategy gives no levels.") if self.result else ""
        else:
            self._nodes.value = views.frontier(self.level, self._per_level.loc[self.level], self.frontier)

    def _show_path(self) -> None:
        path, drawn = None, ""
        if (target := self.target) is not None:
            (node,) = positions(self.graph.labels, target, "Path to")
            if self.result and not self.result.reached[node]:
                drawn = views.hint(f"The search did not reach {target}. It was {self.result.status}.")
            elif self.result and self._per_level is not None:
                path = self.result.path_to(target)
                drawn = html(path)
            elif self.result:
                drawn = views.hint(f"The search reached {target}, but this strategy gives no paths.")
        self.set_trait("path", path)
        self._route.value = drawn

    def __repr__(self) -> str:
        return f"<BfsExplorer: source={self.source!r}, direction={self.direction!r}, level={self.level}>"
