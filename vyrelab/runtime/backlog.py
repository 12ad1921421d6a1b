"""Joining a burst of calls into few submissions.

Each submission leaves an H100 idle for about 20 us, a tenth of a kernel that moves 500 MB. So a call that follows
another closely waits for company. Submissions start at one call and grow, which keeps the device busy meanwhile.
"""

import atexit
import os
import threading
import time
from collections.abc import Callable, Sequence
from queue import SimpleQueue

from vyrelab.errors import DeviceError
from vyrelab.runtime.interrupts import interrupts_deferred
from vyrelab.runtime.queue import Command

BURST_SECONDS = 0.001  # calls further apart than this never wait, and such a gap ends the wait of those before it
GROWTH, MOST_CALLS = 4, 16


class Submission:
    """Calls that wait together. Their results carry it as a doubt, until it has been submitted."""

    def __init__(self) -> None:
        self.commands: list[Command] = []
        self.calls = self.effort = 0
        self.known_clean = False
        self.error: DeviceError | None = None

    def check(self) -> None:
        if self.error:
            raise type(self.error)(self.error.cause, self.error.fix)


class Backlog:
    """The calls that are waiting. Its owner holds `lock` round every use, and flushes before it uses the queue."""

    def __init__(self, submit: Callable[[Sequence[Command]], None], lock: threading.RLock, most_effort: int) -> None:
        self._submit, self._lock, self._most_effort = submit, lock, most_effort
        self._waiting, self._wanted_calls = Submission(), 1
        self._last_call = 0.0
        self._alarm_is_set = False
        # Starting a thread takes longer than a kernel, and only this kind of queue is safe to interrupt.
        self._alarms: SimpleQueue[bool] = SimpleQueue()
        threading.Thread(target=self._flush_when_due, name="vyrelab-backlog", daemon=True).start()
        atexit.register(self._flush_at_exit, os.getpid())

    def add(self, commands: Sequence[Command], effort: int) -> Submission | None:
        """Submit the commands at once, or else give the submission that they joined."""
        now = time.perf_counter()
        in_burst, self._last_call = now - self._last_call < BURST_SECONDS, now
        if self._wanted_calls == 1 or not in_burst:
            self.flush()
            self._submit(commands)
            self._wanted_calls = GROWTH
            return None
        if self._waiting.effort + effort > self._most_effort:
            self.flush()
        waiting = self._waiting
        waiting.commands += commands
        waiting.effort += effort
        waiting.calls += 1
        if waiting.calls >= self._wanted_calls:
            self.flush()
            self._wanted_calls = min(GROWTH * self._wanted_calls, MOST_CALLS)
        elif not self._alarm_is_set:
            self._alarms.put(True)
            self._alarm_is_set = True
        return waiting

    def flush(self, drained: bool = False) -> None:
        """Submit what waits. `drained` says that the device is about to go idle, so the next call should not wait."""
        if (waiting := self._waiting).commands:
            with interrupts_deferred():  # these calls have returned: their work must run, and only once
                self._waiting, commands, waiting.commands = Submission(), waiting.commands, []
                try:
                    self._submit(commands)
                    waiting.known_clean = True
                except DeviceError as error:  # it belongs to those calls, not to whoever flushed
                    waiting.error = error
        if drained:
            self._wanted_calls = 1

    def close(self) -> None:
        """End its thread."""
        atexit.unregister(self._flush_at_exit)
        self._alarms.put(False)

    def _flush_when_due(self) -> None:
        """Submit what a burst leaves waiting. While it lasts, this thread keeps out of the caller's way."""
        while self._alarms.get():
            while time.perf_counter() - self._last_call < BURST_SECONDS:
                time.sleep(2 * BURST_SECONDS)
            with self._lock:
                self._alarm_is_set = False
                self.flush()

    def _flush_at_exit(self, process: int) -> None:
        """Submit what waits, so that the thread is not inside the driver while Python shuts down."""
        if os.getpid() == process and self._lock.acquire(timeout=1):
            self.flush()
            self._lock.release()
