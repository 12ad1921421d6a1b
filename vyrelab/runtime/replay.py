"""One run of a linked schedule: its steps, as commands on that run's memory."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vyrelab.ir.evaluate import turns
from vyrelab.runtime.backend import Stopwatch
from vyrelab.runtime.linking import Bundle, LinkedDispatch
from vyrelab.runtime.memory import Memory
from vyrelab.runtime.queue import Command, Compute, Transfer, Zero
from vyrelab.runtime.schedule import Clear, Flag, Repeat

COMMANDS_PER_SUBMIT = 1024
HEAD_START = 11  # commands: on an H100, the time that these take covers recording the rest of a search
# A look at a flag is a round trip, and a turn past the end is wasted, so the commands between looks double.
FIRST_LOOK, LONGEST_LOOK = 10, 512
MOST_BOUND = 1024  # the lists of commands that a linked schedule keeps


class Submitter(Protocol):
    """What a replay needs of its back end."""

    most_effort: int

    def bind_group(self, layout: Any, buffers: list[Memory]) -> Any: ...
    def submit(self, commands: Sequence[Command], stopwatch: Stopwatch | None) -> None: ...
    def download(self, memory: Memory, dtype: DTypeLike, length: int, after: Sequence[Command]) -> NDArray[Any]: ...


class Replay:
    """The commands of one run. Those that are still `pending` at the end are the caller's to submit."""

    __slots__ = ("bound", "effort", "gpu", "memory", "most_pending", "pending", "stopwatch", "submitted", "watched")

    def __init__(
        self, gpu: Submitter, memory: list[Memory], bound: dict[Any, Any], stopwatch: Stopwatch | None
    ) -> None:
        self.gpu, self.memory, self.bound, self.stopwatch = gpu, memory, bound, stopwatch
        self.pending: list[Command] = []
        self.effort = self.submitted = 0  # of the pending commands; and how many went before them
        self.most_pending = COMMANDS_PER_SUBMIT
        self.watched: Any = None

    def play(self, steps: Iterable[Any], counters: dict[str, int]) -> None:
        for step in steps:
            if isinstance(step, Repeat):
                self._repeat(step, counters)
            else:
                self._add(self._commands(step, counters), step.effort)

    def flush(self) -> None:
        if commands := self._taken():
            self.gpu.submit(commands, self.stopwatch)

    def _commands(self, bundle: Bundle, counters: dict[str, int]) -> list[Command]:
        key = bundle, *[self.memory[number].key for number in bundle.buffers]
        if (commands := self.bound.get(key)) is None:
            commands = [self._command(step, counters) for step in bundle.steps]
            if len(self.bound) >= MOST_BOUND:
                self.bound.clear()
            if not bundle.counters:
                self.bound[key] = commands
        return commands

    def _command(self, step: Any, counters: dict[str, int]) -> Command:
        bound = [self.memory[number] for number in step.buffers]
        if isinstance(step, LinkedDispatch):
            group = self.gpu.bind_group(step.pipeline.layout, bound)
            return Compute(step.name, step.pipeline.handle, group, step.grid, _packed(step.parameters, counters))
        if isinstance(step, Clear):
            return Zero(step.name, bound[0].handle, bound[0].nbytes)
        return Transfer(step.name, bound[0].handle, bound[1].handle, bound[1].nbytes)

    def _add(self, commands: list[Command], effort: int) -> None:
        if len(self.pending) >= self.most_pending or self.effort + effort > self.gpu.most_effort:
            self.flush()
        self.pending += commands
        self.effort += effort

    def _taken(self) -> list[Command]:
        commands, self.pending, self.effort, self.most_pending = self.pending, [], 0, COMMANDS_PER_SUBMIT
        self.submitted += len(commands)
        return commands

    def _repeat(self, repeat: Repeat, counters: dict[str, int]) -> None:
        every_turn = turns(repeat.start, repeat.stop, counters)
        if repeat.until:
            self._repeat_until(repeat, repeat.until, every_turn, counters)
        elif repeat.counter is None and all(isinstance(step, Bundle) for step in repeat.steps):
            bundles = [(self._commands(step, counters), step.effort) for step in repeat.steps]  # type: ignore[arg-type, union-attr]
            for _ in every_turn:
                for commands, effort in bundles:
                    self._add(commands, effort)
        else:
            for turn in every_turn:
                self.play(repeat.steps, repeat.counting(counters, turn))

    def _repeat_until(self, repeat: Repeat, flag: Flag, every_turn: range, counters: dict[str, int]) -> None:
        between, looked_at = FIRST_LOOK, self.submitted + len(self.pending)
        if not (self.stopwatch or self.submitted):  # the host is going to wait, so the device should start early
            self.most_pending = HEAD_START
        for turn in every_turn:
            self.play(repeat.steps, repeat.counting(counters, turn))
            if self.submitted + len(self.pending) >= looked_at + between:
                if self._is_set(flag):
                    return
                between, looked_at = min(2 * between, LONGEST_LOOK), self.submitted
        self._is_set(flag)

    def _is_set(self, flag: Flag) -> bool:
        if self.stopwatch:
            self.flush()
        self.watched = self.gpu.download(self.memory[flag.buffer], np.uint32, flag.word + 1, self._taken())
        return bool(self.watched[-1])


def _packed(parameters: tuple[int | str, ...], counters: Mapping[str, int]) -> bytes:
    words = [counters[each] if isinstance(each, str) else each for each in parameters]
    return struct.pack(f"<{len(words)}I", *words)
