"""One BFS on an adapter: running its schedule until it ends, and reading its state."""

from functools import partial

import numpy as np

from vyrelab.errors import LoopBudgetError
from vyrelab.ir.types import U32
from vyrelab.runtime.backend import Backend, Stopwatch, dropped_dispatch
from vyrelab.traversal.engine.resident import Resident, resident
from vyrelab.traversal.engine.search_setup import (
    FRONTIER_WORDS,
    LOG_LEVELS,
    PULL,
    QUERY_AT,
    STATUS_AT,
    STRATEGY_NAMES,
    setup_for,
)
from vyrelab.traversal.product import Product
from vyrelab.traversal.query import Outcome

LOOPS_CUT = "the search needs longer loops than this driver runs (Mesa 22.3 ends them after 65,535 turns)"


def tuned_search(product: Product, backend: Backend, stopwatch: Stopwatch | None = None) -> Outcome:
    return Search(product, backend, stopwatch).run()


class Search:
    """One run of a query, with buffers of its own, so that searches in several threads never meet.

    After the run, `strategies` has that of each level expanded, and `resumed` has the level and the count of laps at
    each visit of the host.
    """

    def __init__(self, product: Product, backend: Backend, stopwatch: Stopwatch | None) -> None:
        self._product, self._backend, self._stopwatch = product, backend, stopwatch
        self._graph = resident(backend, product)
        self.resumed: list[tuple[int, int]] = []

    def run(self) -> Outcome:
        product, backend, graph, stopwatch = self._product, self._backend, self._graph, self._stopwatch
        # A directed graph is not turned round until a search wants to pull.
        is_at_hand = graph.has_pulled or product.turned or not product.graph.directed
        turned = self._turned() if product.strategy == "pull" or (product.strategy == "auto" and is_at_hand) else None
        setup = setup_for(product, graph, turned)
        state, *_, levels = own = [backend.allocate(U32, words) for words in setup.words]
        backend.write(state, np.concatenate([setup.header, product.seeds, product.avoid, product.targets]), STATUS_AT)

        level, logs, schedule = 0, [], setup.starting
        while True:
            self.resumed.append((first := level, len(stopwatch.laps) if stopwatch else 0))
            against = (turned.offsets, turned.targets, turned.classes, turned.hints) if turned else [None] * 4
            given = [*own, graph.offsets, graph.targets, graph.classes, *against]
            words = backend.run(schedule, given, stopwatch).watched
            *frontiers, current, _, _, choice, cut, _, _ = words[STATUS_AT:].tolist()
            if cut:
                raise LoopBudgetError(LOOPS_CUT, 'Use strategy="auto", a newer Mesa, or device="reference".')
            level, _, nodes, arcs, _, _, hits, matches, _ = frontiers[FRONTIER_WORDS * current :][:FRONTIER_WORDS]
            logs.append(words[:STATUS_AT].reshape(-1, 3).take(np.arange(first, level), axis=0, mode="wrap"))
            converged = level > 0 and not nodes
            if converged or level == setup.last_level or 0 < hits == len(product.targets):
                break
            if choice == PULL and not turned:
                setup = setup_for(product, graph, turned := self._turned())
            elif level == first:
                raise dropped_dispatch(backend.device)
            schedule, query = setup.resuming, [min(setup.last_level, level + LOG_LEVELS), *setup.query]
            backend.write(state, np.array(query, np.uint32), QUERY_AT)

        rows = np.concatenate(logs if converged else [*logs, [[nodes, arcs, matches << 3]]], dtype=np.int64)
        if rows[0, 0] != len(product.seeds):
            raise dropped_dispatch(backend.device)
        self.strategies, sizes = rows[:level, 2] & 7, rows[:, 2] >> 3 if product.state_count > 1 else rows[:, 0]
        download = partial(backend.download, levels, np.int32, product.place_count)
        return Outcome(
            backend.device, sizes, STRATEGY_NAMES.take(self.strategies), rows[:, 1].copy, download, converged
        )

    def _turned(self) -> Resident:
        turned = resident(self._backend, self._product, against=True)
        self._graph.has_pulled = True
        return turned
