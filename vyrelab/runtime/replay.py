"""One run of a linked schedule: its steps, as commands on that run's memory."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vyrelab.ir.evaluate import turns
from vyrelab.runtime.backend import Stopwatch
from vyrelab.runtime.linking import LinkedDispatch
from vyrelab.runtime.memory import Memory
from vyrelab.runtime.queue import Command, Compute, Transfer, Zero
from vyrelab.runtime.schedule import Clear, Flag, Repeat

COMMANDS_PER_SUBMIT = 1024
# A look at a flag is a round trip, and a turn past the end is wasted, so the commands between looks double.
FIRST_LOOK, LONGEST_LOOK = 10, 512


class Submitter(Protocol):
    """What a replay needs of its back end."""

    def bind_group(self, layout: Any, buffers: list[Memory]) -> Any: ...
    def submit(self, commands: Sequence[Command], stopwatch: Stopwatch | None) -> None: ...
    def download(self, memory: Memory, dtype: DTypeLike, length: int, after: Sequence[Command]) -> NDArray[Any]: ...


class Replay:
    """The commands of one run. Those that are still `pending` at the end are the caller's to submit."""

    __slots__ = ("gpu", "memory", "pending", "stopwatch", "submitted", "watched")

    def __init__(self, gpu: Submitter, memory: list[Memory], stopwatch: Stopwatch | None) -> None:
        self.gpu, self.memory, self.stopwatch = gpu, memory, stopwatch
        self.pending: list[Command] = []
        self.submitted = 0
        self.watched: Any = None

    def play(self, steps: Iterable[Any], counters: dict[str, int]) -> None:
        memory = self.memory
        for step in steps:
            if isinstance(step, Repeat):
                self._repeat(step, counters)
                continue
            bound = [memory[number] for number in step.buffers]
            command: Command
            if isinstance(step, LinkedDispatch):
                group = self.gpu.bind_group(step.pipeline.layout, bound)
                immediates = _packed(step.parameters, counters) if step.parameters else b""
                command = Compute(step.name, step.pipeline.handle, group, step.grid, immediates)
            elif isinstance(step, Clear):
                command = Zero(step.name, bound[0].handle, bound[0].nbytes)
            else:
                command = Transfer(step.name, bound[0].handle, bound[1].handle, bound[1].nbytes)
            if len(self.pending) == COMMANDS_PER_SUBMIT:
                self.flush()
            self.pending.append(command)

    def flush(self) -> None:
        if commands := self._taken():
            self.gpu.submit(commands, self.stopwatch)

    def _taken(self) -> list[Command]:
        commands, self.pending = self.pending, []
        self.submitted += len(commands)
        return commands

    def _repeat(self, repeat: Repeat, counters: dict[str, int]) -> None:
        between, looked_at = FIRST_LOOK, self.submitted + len(self.pending)
        for turn in turns(repeat.start, repeat.stop, counters):
            self.play(repeat.steps, counters | {repeat.counter: turn} if repeat.counter else counters)
            if repeat.until and self.submitted + len(self.pending) >= looked_at + between:
                if self._is_set(repeat.until):
                    return
                between, looked_at = min(2 * between, LONGEST_LOOK), self.submitted
        if repeat.until:
            self._is_set(repeat.until)

    def _is_set(self, flag: Flag) -> bool:
        if self.stopwatch:
            self.flush()
        self.watched = self.gpu.download(self.memory[flag.buffer], np.uint32, flag.word + 1, self._taken())
        return bool(self.watched[-1])


def _packed(parameters: tuple[int | str, ...], counters: Mapping[str, int]) -> bytes:
    words = [counters[each] if isinstance(each, str) else each for each in parameters]
    return struct.pack(f"<{len(words)}I", *words)
