"""How vyrelab and its peers are timed, all alike."""

import statistics
import time
from collections.abc import Callable
from typing import Any

ROUNDS, WARM_UP_SECONDS = 3, 0.4


def milliseconds(call: Callable[[], Any], wait: Callable[[Any], Any], calls: int) -> float:
    """The time of a call on a warm device: the median of some rounds, each of `calls` back to back and one wait."""

    def one_round() -> float:
        start = time.perf_counter()
        for _ in range(calls):
            last = call()
        wait(last)
        return (time.perf_counter() - start) / calls * 1e3

    deadline = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < deadline:
        one_round()
    return statistics.median(one_round() for _ in range(ROUNDS))
