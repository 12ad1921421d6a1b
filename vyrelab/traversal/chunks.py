"""Many queries that share most options, and their answers, a chunk at a time."""

from __future__ import annotations

from collections.abc import Mapping, Set, Sized
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vyrelab.errors import InputError, InputTypeError, VyrelabError
from vyrelab.runtime.devices import Device
from vyrelab.traversal.arcs import Words
from vyrelab.traversal.labels import is_several
from vyrelab.traversal.query import NO_NODES, Outcome, Query, allowing, node_set

Table = Literal["levels", "reached"] | None  # what is kept for each query and node
_OWN_OPTIONS = ("sources", "allow", "allow_mask", "avoid")


@dataclass(frozen=True, eq=False)
class Queries:
    """What sets each query apart from the shared one. It holds no graph, and so is cheap to send."""

    starts: NDArray[np.intp]  # query i has the seeds from starts[i] to starts[i + 1]
    seeds: Words
    options: dict[int, dict[str, Any]]  # fields of Query, for the queries that have their own

    def __len__(self) -> int:
        return len(self.starts) - 1

    def one(self, shared: Query, index: int) -> Query:
        seeds = self.seeds[self.starts[index] : self.starts[index + 1]]
        return replace(shared, seeds=seeds, **self.options.get(index, {}))

    def part(self, first: int, count: int) -> Queries:
        starts = self.starts[first : first + count + 1]
        options = {at: self.options[first + at] for at in range(len(starts) - 1) if first + at in self.options}
        return Queries(starts - starts[0], self.seeds[starts[0] : starts[-1]], options)


@dataclass(eq=False)
class Answers:
    """A row per query. `table` has a column for each target or, with none, for each node."""

    summary: NDArray[np.void]
    table: NDArray[Any] | None
    devices: list[Device]
    unfinished: list[int] = field(default_factory=list)  # rows that later answers will replace

    @classmethod
    def empty(cls, shared: Query, count: int, table: Table, *devices: Device) -> Answers:
        fields = [("reached", np.int64), ("distance_sum", np.int64), ("iterations", np.int64), ("converged", bool)]
        shape = count, column_count(shared)
        cells = None if table is None else np.empty(shape, np.int32 if table == "levels" else bool)
        return cls(np.zeros(count, fields), cells, list(devices))

    @classmethod
    def of_one(cls, query: Query, outcome: Outcome, table: Table) -> Answers:
        answers, sizes = cls.empty(query, 1, table, outcome.device), outcome.frontiers
        answers.summary[0] = sizes.sum(), sizes @ np.arange(len(sizes)), len(outcome.strategies), outcome.converged
        if answers.table is not None:
            levels = outcome.levels()[query.targets if len(query.targets) else slice(query.original.node_count)]
            answers.table[0] = levels >= 0 if table == "reached" else levels
        return answers

    def set_part(self, first: int, part: Answers) -> None:
        rows = slice(first, first + len(part.summary))
        self.summary[rows] = part.summary
        if self.table is not None:
            self.table[rows] = part.table
        self.devices += [device for device in part.devices if device not in self.devices]


def column_count(shared: Query) -> int:
    return len(shared.targets) or shared.original.node_count


def parse_queries(shared: Query, queries: Any) -> Queries:
    graph = shared.original
    if not is_several(queries) or _has_options(queries):
        raise InputTypeError(
            f"Expected a list of queries, got {type(queries).__name__}.",
            'Pass a list whose items are labels, lists of labels, or dicts such as {"sources": ..., "allow": ...}.',
        )
    queries = queries if isinstance(queries, Sized) else list(queries)
    flat = isinstance(queries, range) or (getattr(queries, "ndim", 0) == 1 and queries.dtype != object)
    if flat or not any(is_several(each, graph.labels) for each in queries):
        seeds = graph._positions(queries, "queries")
        return Queries(np.arange(len(seeds) + 1), seeds, {})
    lists, options = [NO_NODES], {}
    for index, each in enumerate(queries):
        try:
            if _has_options(each):
                options[index], each = _own_options(shared, each), each["sources"]
            lists.append(np.unique(graph._positions(each, "sources")))
        except VyrelabError as error:
            raise type(error)(f"Query {index}: {error.cause}", error.fix) from None
    return Queries(np.cumsum([len(seeds) for seeds in lists]), np.concatenate(lists), options)


def _has_options(query: Any) -> bool:
    return isinstance(query, Mapping) and not isinstance(query, Set)  # NetworkX's node views are both


def _own_options(shared: Query, given: Mapping[Any, Any]) -> dict[str, Any]:
    if "sources" not in given or not set(given) <= set(_OWN_OPTIONS):
        raise InputError(
            f"Expected the key 'sources' and any of 'allow', 'allow_mask' and 'avoid', got {list(given)}.",
            "Pass the other options to bfs_batch itself, for all queries.",
        )
    options: dict[str, Any] = {}
    if "allow" in given or "allow_mask" in given:
        allowed, kinds = allowing(shared.original, given.get("allow"), given.get("allow_mask"))
        options.update(allowed=allowed, allowed_kinds=kinds)
    if "avoid" in given:
        options["avoid"] = node_set(shared.original, given["avoid"], "avoid")
    return options
