"""Finding labels from any part of their text, at the speed of typing."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MOST_NUMBERS = 1 << 21  # more would take seconds to write out, and nobody knows a number by its middle
_RANKED = 400


class Names:
    """Labels as one text, shortest first, so that a search for the best few stops early.

    >>> list(Names(pd.Index(["subprocess.Popen.wait", "os.popen", "os.system", "subprocess.Popen"])).holding("Popen"))
    [3, 1, 0]
    >>> list(Names(pd.Index(["CFR", "FRA", "FR"])).holding("fr"))
    [2, 1, 0]
    """

    def __init__(self, labels: pd.Index) -> None:
        self._labels = labels

    def holding(self, text: str) -> Iterator[int]:
        """The positions of the labels that hold `text` in any letter case, best first."""
        if pd.api.types.is_numeric_dtype(self._labels) and len(self._labels) > MOST_NUMBERS:
            return
        rest = self._shortest_first(text.casefold())
        first = list(islice(rest, _RANKED))
        names = dict(zip(first, map(str, self._labels[first].tolist()), strict=True))
        yield from sorted(first, key=lambda k: _rank(names[k], text))
        yield from rest

    def _shortest_first(self, text: str) -> Iterator[int]:
        (whole, order, ends), start = self._index, 0
        while 0 <= (start := whole.find(text, start)) < len(whole):
            k = ends.searchsorted(start, "right")
            yield int(order[k])
            start = int(ends[k])

    @cached_property
    def _index(self) -> tuple[str, NDArray[np.intp], NDArray[np.int64]]:
        names = [f"{label}\n".casefold() for label in self._labels.tolist()]
        lengths = np.fromiter(map(len, names), np.int64, len(names))
        order = lengths.argsort(kind="stable")
        return "".join([names[k] for k in order.tolist()]), order, lengths[order].cumsum()


def _rank(name: str, text: str) -> tuple[bool, ...]:
    """The whole name is best; then its start or its last word, and then the same letter case."""
    before, _, after = name.casefold().rpartition(text.casefold()) if text else ("", "", "")
    is_last_word = not after and not before[-1:].isalnum()
    return bool(before or after), not (is_last_word or name.casefold().startswith(text.casefold())), text not in name
