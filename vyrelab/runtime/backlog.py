"""Joining a burst of calls into few submissions.

Each submission leaves an H100 idle for about 20 us, a tenth of a kernel that moves 500 MB. So a call that follows
another closely waits for company. Batches start at one call and double, which keeps the device busy meanwhile.
"""

from __future__ import annotations

import atexit
import os
import threading
import time
from collections.abc import Callable, Sequence
from queue import SimpleQueue

from vyrelab.errors import DeviceError
from vyrelab.runtime.commands import Clear, Command, Copy, Dispatch
from vyrelab.runtime.interrupts import interrupts_deferred

BURST_SECONDS = 0.001  # calls further apart than this never wait, and none waits for more than twice as long
MOST_CALLS = 16


class Batch:
    """Whether the calls that waited together were submitted. Their results carry it, as they do Faults."""

    def __init__(self) -> None:
        self.commands: list[Command] = []
        self.calls = 0
        self.known_clean = False
        self.error: DeviceError | None = None

    def check(self) -> None:
        if self.error:
            raise type(self.error)(self.error.cause, self.error.fix)


class Backlog:
    """Its owner holds `lock` round every use, and flushes before anything else that reaches the queue."""

    def __init__(self, submit: Callable[[Sequence[Command]], None], lock: threading.RLock) -> None:
        self._submit, self._lock = submit, lock
        self._waiting, self._batch_size = Batch(), 1
        self._last_call = self._timer_due = 0.0
        # Starting a thread takes longer than a kernel, and only this kind of queue is safe to interrupt.
        self._alarms: SimpleQueue[float] = SimpleQueue()
        threading.Thread(target=self._flush_when_due, name="vyrelab-backlog", daemon=True).start()
        atexit.register(self._flush_at_exit, os.getpid())

    def add(self, commands: Sequence[Command]) -> Batch | None:
        """Returns the batch that the commands joined, unless they were submitted at once."""
        now, batch = time.perf_counter(), self._waiting
        in_burst, self._last_call = now - self._last_call < BURST_SECONDS, now
        if self._batch_size == 1 or not in_burst:
            self.flush()
            self._submit(commands)
            self._batch_size = 2
            return None
        batch.commands += [*map(_without_ownership, commands)]
        batch.calls += 1
        if batch.calls >= self._batch_size:
            self.flush()
            self._batch_size = min(2 * self._batch_size, MOST_CALLS)
        elif now > self._timer_due:
            self._timer_due = now + 2 * BURST_SECONDS
            self._alarms.put(self._timer_due)
        return batch

    def flush(self, drained: bool = False) -> None:
        """`drained` says that the caller is about to leave the device idle, so the next call should not wait."""
        if (batch := self._waiting).commands:
            with interrupts_deferred():  # these calls have returned: their work must run, and only once
                self._waiting, commands, batch.commands = Batch(), batch.commands, []
                try:
                    self._submit(commands)
                    batch.known_clean = True
                except DeviceError as error:  # it belongs to those calls, not to whoever flushed
                    batch.error = error
        if drained:
            self._batch_size = 1

    def _flush_when_due(self) -> None:
        while True:
            time.sleep(max(0.0, self._alarms.get() - time.perf_counter()))
            if self._waiting.commands:
                with self._lock:
                    self.flush()

    def _flush_at_exit(self, process: int) -> None:
        """So that the thread is not inside the driver while Python shuts down."""
        if os.getpid() == process and self._lock.acquire(timeout=1):
            self.flush()
            self._lock.release()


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
