"""Bounded caches that count their hits, so that users can see what a call reused."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import psutil

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

_CACHES: list[Cache[Any]] = []


class Cache(Generic[T]):
    """Entries up to a total weight of `capacity`. The least recently used go first, and the newest always stays.

    Make one at module level and put the device in the key: `cache_info` lists every instance.
    """

    def __init__(
        self, name: str, capacity: int, unit: str = "entries", weigh: Callable[[T], int] = lambda _: 1
    ) -> None:
        self.name, self.capacity, self.unit = name, capacity, unit
        self.hits = self.misses = self.size = 0
        self._weigh = weigh
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._lock = threading.RLock()
        _CACHES.append(self)

    def find(self, key: Hashable) -> T | None:
        """The entry, if there is one."""
        with self._lock:  # a hit reorders the entries, which another thread may be counting
            try:
                self._entries.move_to_end(key)
                value = self._entries[key][0]
            except KeyError:
                return None
            self.hits += 1
        return value

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """The entry, made first if there is none."""
        if (found := self.find(key)) is not None:
            return found
        value = make()  # outside the lock: it may take seconds, and may use other caches
        with self._lock:
            self.misses += 1
            self._entries[key] = value, self._weigh(value)
            self._recount()
            while self.size > self.capacity and len(self._entries) > 1:
                self.size -= self._entries.popitem(last=False)[1][1]
        return value

    def discard(self, stale: Callable[[Any], bool] = lambda _: True) -> None:
        """Drop the entries whose key is `stale`: by default, all."""
        with self._lock:
            for key in filter(stale, list(self._entries)):
                self._entries.pop(key, None)
            self._recount()

    def _recount(self) -> None:
        self.size = sum(weight for _, weight in list(self._entries.values()))

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def __len__(self) -> int:
        return len(self._entries)


def cache_info() -> pd.DataFrame:
    """A row per cache in use: hits, misses, entries, and its size against its capacity.

    A miss of `pipelines` is a shader compiled, and a miss of `graphs` is a graph uploaded.

    >>> list(cache_info().columns)
    ['hits', 'misses', 'entries', 'size', 'capacity', 'unit']
    """
    import pandas as pd

    rows = [
        (cache.name, cache.hits, cache.misses, len(cache), cache.size, cache.capacity, cache.unit) for cache in _CACHES
    ]
    columns = ["cache", "hits", "misses", "entries", "size", "capacity", "unit"]
    return pd.DataFrame(sorted(rows), columns=columns).set_index("cache")


def empty_caches() -> None:
    for cache in _CACHES:
        cache.discard()


def share_of_memory(parts: int) -> int:
    """The bytes in one of so many parts of the machine's memory, which many GPUs share. wgpu does not tell theirs."""
    return psutil.virtual_memory().total // parts


# These two are always listed, whichever parts of the package have been imported.
PIPELINES: Cache[Any] = Cache("pipelines", 1024)
GRAPHS: Cache[Any] = Cache("graphs", min(8 << 30, share_of_memory(4)), "bytes", lambda resident: resident.nbytes)
