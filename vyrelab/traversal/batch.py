"""Many breadth-first searches on one graph."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vyrelab.errors import DeviceMemoryError, InputError, InputTypeError, LimitError, OutOfRangeError
from vyrelab.forms import Shown
from vyrelab.runtime.devices import Device, DeviceLike, described, found_again
from vyrelab.runtime.interrupts import interrupts_deferred
from vyrelab.traversal import cluster
from vyrelab.traversal.chunks import Answers, Queries, Table, column_count, parse_queries
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.engine.batch import FEWEST_QUERIES, BatchSearch, capacity
from vyrelab.traversal.paths import Path
from vyrelab.traversal.product import product_of, route_of
from vyrelab.traversal.query import Levels, Query, SearchOptions, parse
from vyrelab.traversal.results import BfsResult, read_only, require_levels
from vyrelab.traversal.strategies import backend_for, search
from vyrelab.traversal.validation import checked_flag
from vyrelab.wording import counted

MAX_TABLE_BYTES = 16 << 30
_QUIET_SECONDS = 2  # before a progress bar appears


def bfs_batch(
    graph: CsrGraph,
    queries: Any,
    levels: bool = False,
    *,
    allow: Any = None,
    allow_mask: int | None = None,
    avoid: Any = None,
    targets: Any = None,
    direction: str = "out",
    max_iters: int | None = None,
    strategy: str = "auto",
    device: DeviceLike = None,
    client: Any = None,
    progress: bool = True,
    pattern: str | None = None,
    matched: Any = None,
) -> "BatchResult":
    """Answer each of `queries` as `bfs` would, up to 1,024 at once.

    A query is a label, a list of labels, or a dict of `sources` and its own `allow`, `allow_mask` or `avoid`, which
    replace the batch's. `levels=True` keeps every query's levels. With `targets`, the tables have a column for each
    target instead of each node. `client`, a dask.distributed client, spreads the work over its workers. A long run
    shows a progress bar unless `progress` is False.

    >>> import vyrelab as vl
    >>> graph = vl.CsrGraph.from_edges(["a", "b", "a"], ["b", "c", "c"], ["calls", "calls", "imports"])
    >>> batch = vl.bfs_batch(graph, ["a", ["b", "c"], {"sources": "a", "allow": "calls"}], levels=True)
    >>> batch.reached_counts.tolist(), batch.distance_sums.tolist()
    ([3, 2, 3], [2, 0, 3])
    >>> batch.levels.tolist()
    [[0, 1, 1], [-1, 0, 0], [0, 1, 2]]
    >>> batch.path_to(2, "c")
    ['a', 'b', 'c']
    """
    targets = list(targets) if isinstance(targets, Iterator) else targets
    shared = parse(graph, [], allow, allow_mask, avoid, targets, direction, max_iters, strategy, pattern, matched)
    if checked_flag(levels, "levels"):
        require_levels(strategy)
    parsed = parse_queries(shared, queries)
    columns = None if targets is None else graph._positions(targets, "targets")
    return BatchResult(shared, parsed, columns, levels, device, client, checked_flag(progress, "progress"))


class BatchResult(Shown):
    """The answers of `bfs_batch`, a row for each query. `batch[i]` runs query i again, as a full `BfsResult`.

    >>> import vyrelab as vl
    >>> batch = vl.bfs_batch(vl.CsrGraph.from_edges([1, 2], [2, 3]), [1, 3], targets=[3, 2])
    >>> batch.reached.tolist(), batch.columns.tolist()
    ([[True, True], [True, False]], [3, 2])
    >>> batch[0].levels.tolist()
    [0, 1, 2]
    """

    def __init__(
        self,
        shared: Query,
        queries: Queries,
        columns: NDArray[np.uint32] | None,
        levels: bool,
        device: DeviceLike,
        client: Any,
        progress: bool,
    ) -> None:
        self.graph, self.direction, self.strategy = shared.original, shared.direction, shared.strategy
        self._shared, self._queries, self._columns, self._has_levels = shared, queries, columns, levels
        self._device, self._client, self._progress = device, client, progress
        self._answers = self._run("levels" if levels else None if columns is None else "reached")
        self._last: tuple[int, BfsResult] | None = None

    @property
    def devices(self) -> tuple[Device, ...]:
        """Every device that ran some query."""
        return tuple(self._answers.devices)

    @property
    def options(self) -> SearchOptions:
        """The direction, the kinds allowed, the nodes avoided, the targets, and the other options."""
        return self._shared.options

    @property
    def device(self) -> Device:
        """Where the queries ran. If there were several devices, the first of them."""
        return self.devices[0]

    @property
    def reached_counts(self) -> NDArray[np.int64]:
        """The nodes that each query reached, targets or not."""
        return self._column("reached")

    @property
    def distance_sums(self) -> NDArray[np.int64]:
        """The sum of the levels of the nodes that each query reached."""
        require_levels(self.strategy)
        return self._column("distance_sum")

    @property
    def iterations(self) -> NDArray[np.int64]:
        """The steps that each query ran, the one that added nothing included."""
        return self._column("iterations")

    @property
    def converged(self) -> NDArray[np.bool_]:
        """Whether each query ran until a step added nothing."""
        return self._column("converged")

    @property
    def changed(self) -> NDArray[np.bool_]:
        """Whether some step of each query added a node."""
        if self._shared.pattern and 0 not in route_of(self._shared).automaton.starts:
            return self.reached_counts > 0
        return self.reached_counts > np.diff(self._queries.starts)

    @property
    def columns(self) -> pd.Index:
        """The labels of the columns of `reached` and `levels`: the targets as given, or else every node."""
        return self.graph.labels if self._columns is None else self.graph.labels[self._columns]

    @cached_property
    def reached(self) -> NDArray[np.bool_]:
        """Whether each query reached each column. Without `targets` or `levels` it was not kept: the batch reruns."""
        if self._has_levels:
            return read_only(self.levels >= 0)
        return self._in_given_order(self._run("reached") if self._columns is None else self._answers)

    @cached_property
    def levels(self) -> Levels:
        """Each query's distance to each column, and -1 where it was not reached."""
        if not self._has_levels:
            raise InputError("This batch did not keep its levels.", "Call bfs_batch with levels=True.")
        return self._in_given_order(self._answers)

    def sources_of(self, query: int) -> pd.Index:
        """The sources of the query at this position, without running it again."""
        return self.graph.labels[self._queries.one(self._shared, range(len(self))[query]).seeds]

    def options_of(self, query: int) -> SearchOptions:
        """The options of the query at this position, its own included, without running it again."""
        return self._queries.one(self._shared, range(len(self))[query]).options

    def path_to(self, query: int, label: Any) -> Path:
        """A shortest path from a source of the query at this position to `label`."""
        return self[query].path_to(label)

    def to_frame(self) -> pd.DataFrame:
        """A row per query: its sources, the nodes reached, their distance sum, its iterations, and if it converged.

        If some query has an `allow` or an `avoid` of its own, so has the table.
        """
        frame = pd.DataFrame(self._answers.summary).rename_axis("query")
        frame.insert(0, "sources", self._sources())
        own = {name for options in self._queries.options.values() for name in options}
        options = list(map(self.options_of, range(len(self)))) if own else []
        if "allowed" in own:
            frame["allow"] = pd.Series([each.allow for each in options], dtype=object)
        if "avoid" in own:
            frame["avoid"] = [tuple(each.avoid) for each in options]
        return frame.drop(columns="distance_sum") if self.strategy == "forward_or_changed" else frame

    def table(self) -> pd.DataFrame:
        """`levels` if they were kept, else `reached`, with the queries' sources as rows and `columns` as columns."""
        index = pd.Index(self._sources(), name="sources", tupleize_cols=False)
        return pd.DataFrame(self.levels if self._has_levels else self.reached, index, self.columns)

    def __len__(self) -> int:
        return len(self._queries)

    def __getitem__(self, query: int) -> BfsResult:
        if not isinstance(query, int | np.integer):
            raise InputTypeError(f"Expected a query's position, got {query!r}.", "Pass an int.")
        if not -len(self) <= query < len(self):
            raise OutOfRangeError(f"There is no query {query} among {len(self):,}.", "Count the queries from 0.")
        index, last = int(query) % len(self), self._last
        if last is None or last[0] != index:
            one = self._queries.one(self._shared, index)
            self._last = last = index, BfsResult(one, search(product_of(one), found_again(self._device)))
        return last[1]

    def __repr__(self) -> str:
        cut = int(np.sum(~self.converged & (self.iterations == self._shared.max_iters)))
        note = f", {cut:,} cut short by max_iters={self._shared.max_iters}" if cut else ""
        where = " and ".join(map(str, self.devices))
        searches = f"{counted(len(self), 'query', 'queries')} over {counted(self.graph.node_count, 'node')}"
        return f"<BatchResult: {searches}{note}, on {where}>"

    def __getstate__(self) -> dict[str, Any]:
        """The state to pickle: without the client, the adapters, and the cached arrays, which would be writeable."""
        state = {name: value for name, value in vars(self).items() if not hasattr(BatchResult, name)}
        device = described(self._device) if isinstance(self._device, Device) else self._device
        answers = replace(self._answers, devices=list(map(described, self.devices)))
        return state | {"_device": device, "_answers": answers, "_client": None, "_last": None}

    def _run(self, table: Table) -> Answers:
        from tqdm.auto import tqdm

        shared, queries, device = self._shared, self._queries, found_again(self._device)
        size = len(queries) * column_count(shared) * {None: 0, "reached": 1, "levels": 4}[table]
        if size > MAX_TABLE_BYTES:
            limit = f"{MAX_TABLE_BYTES >> 30} GiB"
            raise LimitError(
                f"The table of {table} would take {size / 2**30:,.0f} GiB, and the limit is {limit}.",
                "Name the nodes of interest in targets=, use reached_counts and distance_sums, or split the queries.",
            )
        answers = Answers.empty(shared, len(queries), table)
        if self._client is None or not len(queries):
            parts = answer(shared, queries, table, device)
        else:
            parts = cluster.spread(self._client, answer, shared, queries, table, device)
        with interrupts_deferred():  # or tqdm could keep its lock for ever
            bar = tqdm(total=len(queries), unit="query", delay=_QUIET_SECONDS, leave=False, disable=not self._progress)
        with bar, closing(parts):
            for first, part in parts:
                answers.set_part(first, part)
                bar.update(len(part.summary) - len(part.unfinished))
        return answers

    def _column(self, name: str) -> NDArray[Any]:
        return read_only(self._answers.summary[name].copy())

    def _in_given_order(self, answers: Answers) -> NDArray[Any]:
        assert answers.table is not None
        if self._columns is None:
            return read_only(answers.table)
        return read_only(answers.table[:, self._shared.targets.searchsorted(self._columns)])

    def _sources(self) -> Any:
        """A label for each query, or a tuple of labels for each if any has more or fewer than one."""
        labels, starts = self.graph.labels[self._queries.seeds], self._queries.starts
        if (np.diff(starts) == 1).all():
            return labels
        names = labels.tolist()
        return [tuple(names[starts[query] : starts[query + 1]]) for query in range(len(self))]


def answer(shared: Query, queries: Queries, table: Table, device: DeviceLike) -> Generator[tuple[int, Answers]]:
    """The answers in this process, as they come: parts, each with the position of its first query."""
    product = product_of(shared)
    backend = backend_for(product, device)
    if not len(queries):
        yield 0, Answers.empty(shared, 0, table, backend.device)
    together = backend.runs_wgsl and shared.strategy in ("auto", "pull")
    first, step = 0, capacity(product, table, backend) if together else 0
    if not backend.runs_wgsl:
        device = backend.device  # so that a graph too large for the default device is warned of once
    while first < len(queries):
        part, singles = queries.part(first, step or 1), [0]
        if step:
            try:
                answers = BatchSearch(shared, product, part, table, backend).run(may_give_up=shared.strategy == "auto")
            except DeviceMemoryError:  # a device does not say how much memory it has
                step = len(part) // 2 if len(part) > FEWEST_QUERIES else 0
                continue
            singles = answers.unfinished
            yield first, answers
        for index in singles:
            query = part.one(shared, index)
            yield first + index, Answers.of_one(query, search(product_of(query), device), table)
        first += len(part)
