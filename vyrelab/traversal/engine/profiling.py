"""Which levels of a search its dispatches spent their time on."""

import itertools

import numpy as np
from numpy.typing import NDArray

from vyrelab.runtime.backend import Backend, Lap, Stopwatch
from vyrelab.runtime.timing import sampled
from vyrelab.traversal.engine.search import Search
from vyrelab.traversal.engine.search_setup import NARROW_AGAIN, STRATEGY_NAMES
from vyrelab.traversal.product import Product


def timed_levels(product: Product, backend: Backend, samples: int) -> tuple[list[list[Lap]], NDArray[np.float64]]:
    """Each sample's laps, with those that did no work named "idle", and the median milliseconds of each level."""
    runs: list[tuple[list[Lap], NDArray[np.float64]]] = []

    def run(stopwatch: Stopwatch | None) -> None:
        (search := Search(product, backend, stopwatch)).run()
        if stopwatch:
            runs.append(_attributed(stopwatch.laps, search))

    sampled(backend, run, samples)
    return [laps for laps, _ in runs], np.median([levels for _, levels in runs], axis=0)


def _attributed(laps: list[Lap], search: Search) -> tuple[list[Lap], NDArray[np.float64]]:
    """The laps renamed, and each level's time. The log says which strategy took a level, and so which did any work."""
    strategies = search.strategies
    named, level_ms = [], np.zeros(len(strategies))
    for (level, first_lap), (end, end_lap) in itertools.pairwise([*search.resumed, (len(strategies), len(laps))]):
        uncollected: slice | None = None
        for lap in laps[first_lap:end_lap]:
            charged, name = slice(0), lap.name
            if name == "seed":
                uncollected = charged
            elif name == "collect" and uncollected:
                charged, uncollected = uncollected, None
            elif not uncollected and level < end and name == STRATEGY_NAMES[strategies[level]]:
                first, level = level, level + 1
                while level < end and strategies[level] == NARROW_AGAIN:
                    level += 1
                charged = uncollected = slice(first, level)
            elif name not in ("clear", "pause"):
                name = "idle"
            named.append(lap._replace(name=name))
            level_ms[charged] += lap.ms / max(1, len(level_ms[charged]))
    return named, level_ms
