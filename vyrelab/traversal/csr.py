"""CsrGraph: an immutable graph in compressed sparse rows, with the user's labels and kinds of edge."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from vyrelab.errors import InputError, InputTypeError, LimitError
from vyrelab.files import PathLike, open_for_reading
from vyrelab.forms import Shown
from vyrelab.traversal import conversions, storage, tables
from vyrelab.traversal.arcs import ALL_KINDS, MASK_BITS, Allowed, Arcs, GraphParts, Words, bits_of, flags_of
from vyrelab.traversal.automata import EVERY_KIND
from vyrelab.traversal.columns import Asked
from vyrelab.traversal.edges import edges_from, kind_count, part_of, sites_of
from vyrelab.traversal.labels import as_index, holding, position, positions, shown
from vyrelab.traversal.sorting import transpose, with_inverses, with_opposites
from vyrelab.traversal.validation import check_choice, checked_arcs, checked_count
from vyrelab.wording import counted

if TYPE_CHECKING:
    import networkx as nx
    from scipy import sparse

DIRECTIONS = ("out", "in", "both")


class CsrGraph(Shown):
    """A graph that never changes: node v's successors are `targets[offsets[v]:offsets[v + 1]]`.

    The arrays are checked and copied, and arcs stay in the order given. `kind_masks` holds raw bits for each arc, which
    is followed when `mask & allow_mask` is not 0. Most graphs come from `read_graph` or a `from_` method instead.

    >>> graph = CsrGraph(3, [0, 2, 3, 3], [1, 2, 2])
    >>> graph
    <CsrGraph: 3 nodes, 3 arcs, directed>
    >>> graph.labels.tolist(), graph.kind_masks.tolist()
    ([0, 1, 2], [1, 1, 1])
    """

    __networkx_backend__ = "vyrelab"

    def __init__(
        self, node_count: int, offsets: ArrayLike, targets: ArrayLike, kind_masks: ArrayLike | None = None
    ) -> None:
        self._adopt(checked_arcs(node_count, offsets, targets, kind_masks))

    @classmethod
    def _of(cls, *parts: Any) -> CsrGraph:
        """A graph that takes over valid arrays which nobody else holds: the fields of GraphParts, or the first few."""
        graph = cls.__new__(cls)
        graph._adopt(*parts)
        return graph

    def _adopt(self, arcs: Arcs, labels: pd.Index | None = None, *rest: Any) -> None:
        classes = None if arcs.classes is None else _frozen(arcs.classes)
        self._arcs = replace(arcs, offsets=_frozen(arcs.offsets), targets=_frozen(arcs.targets), classes=classes)
        self._parts = GraphParts(self._arcs, pd.RangeIndex(arcs.node_count) if labels is None else labels, *rest)

    def __reduce__(self) -> tuple[Any, ...]:
        return CsrGraph._of, tuple(self._parts)

    def __repr__(self) -> str:
        size = f"{counted(self.node_count, 'node')}, {counted(self.edge_count, 'arc')}"
        kinds = f", {counted(len(self.kinds), 'kind')}" if self.kinds else ""
        return f"<CsrGraph: {size}, {'directed' if self.directed else 'undirected'}{kinds}>"

    @property
    def node_count(self) -> int:
        return self._arcs.node_count

    @property
    def edge_count(self) -> int:
        """Stored arcs: an undirected edge counts twice (a loop once), and duplicates once."""
        return self._arcs.arc_count

    @property
    def offsets(self) -> Words:
        """Where each node's arcs begin, and at the end the arc count."""
        return self._arcs.offsets

    @property
    def targets(self) -> Words:
        """Each arc's target, as a position in `labels`."""
        return self._arcs.targets

    @property
    def labels(self) -> pd.Index:
        """Each node's name, sorted where names can be. Results come in this order."""
        return self._parts.labels

    @property
    def kinds(self) -> tuple[Hashable, ...]:
        """The names of the kinds of edge, if they have names. Kind k is bit k of `kind_masks`."""
        return self._parts.kinds

    @property
    def kind_masks(self) -> Words:
        """Each arc's kinds as raw bits: 1 throughout if the graph has no kinds."""
        require_masks(self)
        return self._arcs.classes_or_ones()

    @property
    def nbytes(self) -> int:
        """The memory that its offsets, targets and kinds take."""
        return sum(array.nbytes for array in (self.offsets, self.targets, self._arcs.classes) if array is not None)

    @property
    def directed(self) -> bool:
        """Whether edges were stored one way only."""
        return self._parts.directed

    @property
    def sites(self) -> pd.Index:
        """The names of the call sites that edges have, for `bfs(matched=)`. `to_pandas` gives each edge's."""
        return pd.Index([]) if self._parts.sites is None else self._parts.sites.names

    @property
    def origin(self) -> dict[str, str]:
        """How a file or a table was read: which columns were taken as what, and what was left out."""
        return dict(self._parts.origin)

    def is_directed(self) -> bool:
        """`directed`, as NetworkX asks for it."""
        return self.directed

    def is_multigraph(self) -> bool:
        """False, as NetworkX asks for it: edges between the same nodes are one arc."""
        return False

    def __contains__(self, label: object) -> bool:
        return position(self.labels, label) is not None

    def find(self, text: str) -> pd.Index:
        """The labels that hold `text`, in any letter case.

        >>> CsrGraph.from_edges(["main", "main"], ["os.popen", "subprocess.Popen"]).find("popen").tolist()
        ['os.popen', 'subprocess.Popen']
        """
        if not isinstance(text, str | int | np.integer):
            raise InputTypeError(
                f"Expected text to find, got {shown(text)}.", "Pass one part of a name, as it is typed."
            )
        return self.labels[holding(self.labels, text)]

    def neighbors(self, label: Any, direction: str = "out", allow: Any = None) -> pd.Index:
        """The labels one edge away from a node, or from any of several. The options are those of `bfs`.

        >>> graph = CsrGraph.from_edges(["a", "a", "c"], ["b", "c", "a"], ["calls", "imports", "calls"])
        >>> graph.neighbors("a").tolist(), graph.neighbors("a", "in", allow="calls").tolist()
        (['b', 'c'], ['c'])
        """
        check_choice(direction, "direction", DIRECTIONS)
        nodes, allowed, found = self._positions(label, "neighbors"), self._allowed(allow), []
        for way in {"out": ["out"], "in": ["in"], "both": ["out", "in"]}[direction]:
            arcs = (self if way == "out" else self._reversed)._arcs
            _, leaving = arcs.leaving(nodes)
            found.append(arcs.targets[leaving[np.full(len(leaving), arcs.followed(allowed, leaving))]])
        return self.labels[np.unique(np.concatenate(found))]

    def subgraph(self, nodes: Any) -> CsrGraph:
        """These nodes, and every edge between two of them, with its kinds and sites.

        >>> CsrGraph.from_edges(["a", "b", "c"], ["b", "c", "a"]).subgraph({"a", "b"}).to_pandas()
          source target
        0      a      b
        """
        kept = np.zeros(self.node_count, bool)
        kept[self._positions(nodes, "subgraph")] = True
        return graph_of(part_of(self._parts, kept, edges_from(self._parts, np.flatnonzero(kept))))

    @classmethod
    def from_edges(
        cls,
        sources: Any,
        targets: Any = None,
        kinds: Any = None,
        directed: bool = True,
        *,
        nodes: Any = (),
        sites: Any = None,
    ) -> CsrGraph:
        """A graph from columns of labels. Duplicates become one arc with all their kinds; `nodes` may have no edges.

        With no `targets`, `sources` holds pairs. `sites` has each edge's call site, or None, for `bfs(matched=)`.

        >>> graph = CsrGraph.from_edges(["b", "b", "a"], ["c", "c", "b"], ["calls", "imports", "calls"], nodes=["z"])
        >>> graph.labels.tolist(), graph.kinds, graph.kind_masks.tolist()
        (['a', 'b', 'c', 'z'], ('calls', 'imports'), [1, 3])
        """
        sources, targets = tables.unzipped(sources) if targets is None else (sources, targets)
        return cls._of(*conversions.from_edges(sources, targets, kinds, directed=directed, nodes=nodes, sites=sites))

    @staticmethod
    def from_pandas(
        frame: Any,
        source: str | int | None = None,
        target: str | int | None = None,
        kind: str | int | None = None,
        directed: bool | None = None,
        *,
        site: str | int | None = None,
    ) -> CsrGraph:
        """A graph from a DataFrame, an Arrow table or a list of rows. The arguments are those of `read_graph`.

        >>> import pandas as pd
        >>> CsrGraph.from_pandas(pd.DataFrame({"to": ["b", "c"], "from": ["a", "b"], "by": ["air", "sea"]}), kind="by")
        <CsrGraph: 3 nodes, 2 arcs, directed, 2 kinds>
        """
        return graph_of(tables.from_table(frame, Asked(source, target, kind, site), directed))

    @staticmethod
    def from_scipy(matrix: Any, directed: bool = True, *, drop_zeros: bool = False) -> CsrGraph:
        """An edge from row to column for each stored entry of a square sparse matrix, zeros too unless `drop_zeros`.

        The zeros with which the BSR and DIA formats pad their blocks and diagonals are never edges.

        >>> from scipy import sparse
        >>> CsrGraph.from_scipy(sparse.eye_array(3, k=1))
        <CsrGraph: 3 nodes, 2 arcs, directed>
        """
        return graph_of(conversions.from_scipy(matrix, directed, drop_zeros))

    @staticmethod
    def from_networkx(graph: nx.Graph, kind: str | None = None, *, site: str | None = None) -> CsrGraph:
        """A NetworkX graph's nodes, edges and direction. `kind` and `site` name attributes of its edges.

        >>> import networkx as nx
        >>> CsrGraph.from_networkx(nx.path_graph("abc"))
        <CsrGraph: 3 nodes, 4 arcs, undirected>
        """
        return graph_of(conversions.from_networkx(graph, kind, site))

    def to_pandas(self) -> pd.DataFrame:
        """A row for each kind and site of each arc: source, target, and kind, kind_mask or site if there are any.

        >>> CsrGraph.from_edges(["a", "a"], ["b", "b"], ["calls", "imports"]).to_pandas()
          source target     kind
        0      a      b    calls
        1      a      b  imports
        """
        return conversions.to_pandas(self._parts)

    def to_scipy(self, allow: Any = None, allow_mask: int | None = None) -> sparse.csr_array:
        """The boolean adjacency matrix, in the order of `labels`, of the arcs that `bfs` would follow.

        >>> CsrGraph.from_edges([0, 1], [1, 0], ["calls", "imports"]).to_scipy(allow="calls").toarray().tolist()
        [[False, True], [False, False]]
        """
        return conversions.to_scipy(self._arcs, self._allowed(allow, allow_mask))

    def to_networkx(self) -> nx.Graph:
        """A Graph or DiGraph or, with kinds, a multigraph whose edges have the attributes that `to_pandas` gives.

        >>> list(CsrGraph.from_edges(["a"], ["b"], ["calls"]).to_networkx().edges(data="kind"))
        [('a', 'b', 'calls')]
        """
        return conversions.to_networkx(self._parts)

    def save(self, path: PathLike) -> None:
        """Write the graph, with its labels, kinds and sites, in a form that `load` and `read_graph` open at once.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     CsrGraph.from_edges(["a"], ["b"]).save(f"{folder}/graph.csr")
        ...     CsrGraph.load(f"{folder}/graph.csr").labels.tolist()
        ['a', 'b']
        """
        storage.save(self._parts, path)

    @staticmethod
    def load(path: PathLike) -> CsrGraph:
        """A graph that `save` wrote. The file is checked in full, and no code in it is run."""
        with open_for_reading(path) as file:
            return graph_of(storage.load(file))

    def _allowed(self, allow: Any = None, allow_mask: int | None = None) -> Allowed:
        """The classes of arc to follow."""
        return self._arcs.allowing(self._kind_bits(allow, allow_mask))

    def _kind_bits(self, allow: Any = None, allow_mask: int | None = None, what: str = "allow") -> int:
        """The kinds that a caller chose, with a bit for each."""
        if allow is not None and allow_mask is not None:
            raise InputError("Both allow and allow_mask were given.", "Pass kinds by name in allow, or bits; not both.")
        if allow_mask is not None:
            require_masks(self)
            return checked_count(allow_mask, "allow_mask", most=ALL_KINDS)
        if allow is None:
            return EVERY_KIND
        if not self.kinds:
            raise InputError(
                f"{what} names kinds of edge, but this graph has no named kinds.",
                "Give it kinds (kind= in read_graph, kinds= in from_edges), or pass raw bits as allow_mask.",
            )
        chosen = np.zeros(len(self.kinds), bool)
        chosen[positions(self._kind_index, allow, what)] = True
        return bits_of(chosen)

    def _kinds_in(self, bits: int) -> tuple[Hashable, ...]:
        """These kinds by name or, where they have none, as the values of a mask's bits."""
        numbers = np.flatnonzero(flags_of(bits, len(self.kinds) or MASK_BITS)).tolist()
        return tuple(self.kinds[kind] if self.kinds else 1 << kind for kind in numbers)

    def _positions(self, labels: Any, what: str) -> Words:
        """The positions of one label or several. `what` is the argument's name, for errors."""
        return positions(self.labels, labels, what)

    @cached_property
    def _kind_index(self) -> pd.Index:
        return as_index(self.kinds, "kinds")

    @property
    def _reversed(self) -> CsrGraph:
        return self._transpose if self.directed else self  # not cached: a cycle would keep the arrays alive

    @property
    def _both_ways(self) -> CsrGraph:
        return self._with_opposites if self.directed else self

    @cached_property
    def _transpose(self) -> CsrGraph:
        return self._of(transpose(self._arcs), self.labels, self.kinds)

    @cached_property
    def _with_inverses(self) -> CsrGraph:
        return self._of(with_inverses(self._arcs, kind_count(self._parts)))

    @cached_property
    def _with_opposites(self) -> CsrGraph:
        parts, sites = self._parts, self._parts.sites
        arcs = with_opposites(parts.arcs, len(parts.kinds))
        return graph_of(parts._replace(arcs=arcs, directed=False, sites=sites and sites_of(*sites, mirror=True)))


def graph_of(parts: GraphParts, both_ways: bool = False) -> CsrGraph:
    """The graph that takes over valid parts which nobody else holds, or with `both_ways` its undirected form."""
    graph = CsrGraph._of(*parts)
    return graph._both_ways if both_ways else graph


def check_graph(graph: Any) -> None:
    if not isinstance(graph, CsrGraph):
        raise InputTypeError(
            f"Expected a CsrGraph, got {type(graph).__name__}.",
            "Make one with vl.read_graph, or with CsrGraph.from_edges, from_pandas, from_scipy or from_networkx.",
        )


def require_masks(graph: CsrGraph) -> None:
    if graph._arcs.kind_sets is not None:
        raise LimitError(
            f"This graph has {len(graph.kinds):,} kinds of edge, and a mask has {MASK_BITS} bits.",
            "Choose kinds by name with allow=, and see each edge's kinds with to_pandas().",
        )


def _frozen(array: Words) -> Words:
    """A view whose owner is read-only too, so that its flag cannot be set back."""
    array.flags.writeable = False
    if isinstance(array.base, np.ndarray):
        array.base.flags.writeable = False
    return array.view()
