"""Storage buffers, reused through a pool.

Nothing here calls `destroy`: submitting a destroyed buffer aborts the process, while wgpu frees a dropped one
safely once the queue has finished with it.
"""

import itertools
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

ALIGNMENT = 16  # a vec4; also the least size, as an empty buffer cannot be bound
_serials = itertools.count()


class Allocation(NamedTuple):
    """A wgpu buffer, with a number that no other has."""

    key: int
    nbytes: int
    handle: Any


class Memory:
    """Device memory with unspecified content, which returns to its pool when the last reference goes."""

    __slots__ = ("_allocation", "_returned", "handle", "key", "nbytes")

    def __init__(self, allocation: Allocation, returned: deque[Allocation]) -> None:
        self.key, self.nbytes, self.handle = allocation
        self._allocation = allocation
        self._returned = returned

    def __del__(self) -> None:
        if hasattr(self, "_returned"):  # an interrupt can cut __init__ short
            self._returned.append(self._allocation)


class Pool:
    """Up to `capacity` bytes of idle buffers. The caller holds the device's lock.

    The queue is in order, so a buffer can be given out again while earlier work on it is still waiting.
    """

    def __init__(self, create: Callable[[int], Any], forget: Callable[[set[int]], None], capacity: int) -> None:
        self._create, self._forget, self._capacity = create, forget, capacity
        # The garbage collector may return a buffer in the middle of `take`, so returns wait in a queue of their own.
        self._returned: deque[Allocation] = deque()
        self._idle: dict[int, list[Allocation]] = {}
        # Held here too while in use: in a cycle of garbage, wgpu would free a handle just as its Memory returned it.
        self._handles: dict[int, Any] = {}
        self.allocated_bytes = self._idle_bytes = 0

    def take(self, nbytes: int) -> Memory:
        nbytes = nbytes + -nbytes % ALIGNMENT or ALIGNMENT
        self._collect()
        if idle := self._idle.get(nbytes):
            self._idle_bytes -= nbytes
            memory = Memory(idle.pop(), self._returned)
            if self._idle_bytes > self._capacity:
                self.trim(self._capacity)
            return memory
        self.trim(self._capacity)
        allocation = Allocation(next(_serials), nbytes, self._create(nbytes))
        self._handles[allocation.key] = allocation.handle
        self.allocated_bytes += nbytes
        return Memory(allocation, self._returned)

    def trim(self, keep: int) -> None:
        """Free idle buffers, the sizes that have been idle longest first, until `keep` bytes remain."""
        self._collect()
        self._idle_bytes = sum(
            size * len(idle) for size, idle in self._idle.items()
        )  # an interrupt can spoil the count
        dropped = set()
        for size in list(self._idle):
            if self._idle_bytes > keep or not self._idle[size] or len(self._idle) > 256:
                for allocation in self._idle.pop(size):
                    dropped.add(allocation.key)
                    del self._handles[allocation.key]
                    self._idle_bytes -= size
                    self.allocated_bytes -= size
        if dropped:
            self._forget(dropped)

    def _collect(self) -> None:
        while self._returned:
            allocation = self._returned.popleft()
            idle = self._idle.pop(allocation.nbytes, [])
            idle.append(allocation)
            self._idle_bytes += allocation.nbytes
            self._idle[allocation.nbytes] = idle
