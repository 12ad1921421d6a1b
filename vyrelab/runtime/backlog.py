"""Joining a burst of calls into few submissions.

Each submission leaves an H100 idle for about 20 us, a tenth of a kernel that moves 500 MB. So a call that follows
another closely waits for company. Batches start at one call and double, which keeps the device busy meanwhile.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from vyrelab.errors import DeviceError
from vyrelab.runtime.commands import Clear, Command, Copy, Dispatch
from vyrelab.runtime.interrupts import interrupts_deferred

BURST_SECONDS = 0.001  # calls further apart than this never wait, and none waits for more than twice as long
MOST_CALLS = 16


class Backlog:
    """Its owner holds `lock` round every use, and flushes before anything else that reaches the queue."""

    def __init__(self, submit: Callable[[Sequence[Command]], None], lock: threading.RLock) -> None:
        self._submit, self._lock = submit, lock
        self._commands: list[Command] = []
        self._calls, self._batch = 0, 1
        self._last_call = self._timer_due = 0.0
        self._timer = ThreadPoolExecutor(1, "vyrelab-backlog")  # starting a thread can take longer than a kernel

    def add(self, commands: Sequence[Command]) -> None:
        now = time.perf_counter()
        if now - self._last_call > BURST_SECONDS:
            self._batch = 1
        self._last_call = now
        if self._batch == 1:
            self.flush()
            self._submit(commands)
            self._batch = 2
            return
        self._commands += [*map(_without_ownership, commands)]
        self._calls += 1
        if self._calls >= self._batch:
            self.flush()
            self._batch = min(2 * self._batch, MOST_CALLS)
        elif now > self._timer_due:
            self._timer_due = now + 2 * BURST_SECONDS
            self._timer.submit(self._flush_unattended, self._timer_due)

    def flush(self, drained: bool = False) -> None:
        """`drained` says that the caller is about to leave the device idle, so the next call should not wait."""
        if self._commands:
            with interrupts_deferred():  # these calls have returned: their work must run, and only once
                self._submit(self._commands)
                self._commands, self._calls = [], 0
        if drained:
            self._batch = 1

    def _flush_unattended(self, due: float) -> None:
        time.sleep(max(0.0, due - time.perf_counter()))
        with self._lock, contextlib.suppress(DeviceError):  # the commands stay, and fail again where a caller can see
            self.flush()


def _without_ownership(command: Command) -> Command:
    """The queue is in order, so the pool may hand these buffers to later calls already."""
    match command:
        case Dispatch():
            buffers = tuple([buffer.borrowed for buffer in command.buffers])
            return Dispatch(command.name, command.pipeline, buffers, command.grid, command.parameters)
        case Clear():
            return command._replace(buffer=command.buffer.borrowed)
        case Copy():
            return command._replace(source=command.source.borrowed, target=command.target.borrowed)
