"""The one harness that takes times: warm up, then sample."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from vyrelab.runtime.backend import Backend, Lap, Stopwatch
from vyrelab.runtime.devices import Device, has_timestamps

SAMPLING_SECONDS = 0.5
FEWEST_SAMPLES, MOST_SAMPLES = 3, 31


def sampled(
    backend: Backend, run: Callable[[Stopwatch | None], object], samples: int | None, by_name: bool = True
) -> list[Stopwatch]:
    """A stopwatch for each timed call of `run`. By default, as many as fit in half a second."""
    backend.warm_up(lambda: run(None))
    taken: list[Stopwatch] = []
    deadline = time.perf_counter() + SAMPLING_SECONDS
    while len(taken) < (samples or (MOST_SAMPLES if time.perf_counter() < deadline else FEWEST_SAMPLES)):
        taken.append(Stopwatch(by_name))
        run(taken[-1])
    return taken


def totals_by_name(runs: Sequence[Iterable[Lap]]) -> defaultdict[str, list[float]]:
    """For each name, the milliseconds that its laps took in each run. Any other name took none."""
    totals: defaultdict[str, list[float]] = defaultdict(lambda: [0.0] * len(runs))
    for position, laps in enumerate(runs):
        for lap in laps:
            totals[lap.name][position] += lap.ms
    return totals


def clock_name(device: Device) -> str:
    return "GPU timestamps" if has_timestamps(device) else "host clock"


def median_and_spread(samples: Sequence[float]) -> tuple[float, float]:
    """The median, and the interquartile range."""
    low, middle, high = np.percentile(samples, [25, 50, 75])
    return float(middle), float(high - low)
