"""The back end that needs no driver: NumPy for array operations, and the interpreter for programs."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vyrelab.codegen.footprint import operation
from vyrelab.errors import warn
from vyrelab.ir.evaluate import turns
from vyrelab.ir.types import DType
from vyrelab.runtime.array_reference import evaluate
from vyrelab.runtime.backend import Backend, Run, Stopwatch
from vyrelab.runtime.devices import REFERENCE
from vyrelab.runtime.interpreter import POISON, SUBGROUP_SIZE, interpret
from vyrelab.runtime.races import Race
from vyrelab.runtime.schedule import Clear, Copy, Dispatch, Evaluate, Leaf, Repeat, Schedule, Step

Array = NDArray[Any]


def _warn_of(race: Race) -> None:
    warn(f"The result depends on the order in which invocations run. {race}")


@dataclass(eq=False)
class Reference(Backend):
    """The back end that interprets Programs in NumPy, and checks them for races.

    Its memory is flat arrays. The first race on each buffer of a kernel goes to `on_race`.
    `order` turns a count of workgroups into the batches to run them in, and `poison` fills new memory.
    """

    lanes: int = SUBGROUP_SIZE
    on_race: Callable[[Race], object] = _warn_of
    order: Callable[[int], Iterable[Array]] | None = None
    poison: int = POISON

    device = REFERENCE
    runs_wgsl, evaluates_arrays, on_cpu = False, True, True

    @property
    def subgroup_size(self) -> int:
        return self.lanes

    def allocate(self, dtype: DType, length: int) -> Array:
        return np.full(length, self.poison, dtype.numpy)

    def upload(self, array: Array, copy: bool = False) -> Array:
        return array.flatten() if copy else array.reshape(-1)

    def write(self, memory: Array, array: Array, first: int = 0) -> None:
        memory[first : first + array.size] = array.reshape(-1)

    def download(self, memory: Array, dtype: DTypeLike, length: int) -> Array:
        return memory[:length].astype(dtype)

    def wait(self) -> None:
        """Returns at once: every run is done by the time that it returns."""

    def run(self, schedule: Schedule, given: Sequence[Array], stopwatch: Stopwatch | None = None) -> Run:
        memory, watched, raced = dict(enumerate(given)), None, set()

        def play(step: Step, counters: dict[str, int]) -> None:
            nonlocal watched
            if not isinstance(step, Repeat):
                with stopwatch.on_host(step.name) if stopwatch else nullcontext():
                    races = self._take(step, memory, counters)
                for race in races:
                    if (key := (step.name, race.buffer)) not in raced:
                        raced.add(key)
                        self.on_race(race)
                return
            for turn in turns(step.start, step.stop, counters):
                for inner in step.steps:
                    play(inner, step.counting(counters, turn))
                if step.until and memory[step.until.buffer][step.until.word]:
                    break
            if step.until:
                watched = memory[step.until.buffer][: step.until.word + 1].copy()

        for step, (begun, ended) in zip(schedule.steps, schedule.lifetimes, strict=True):
            if not isinstance(step, Evaluate):  # which makes its own
                for number in begun:
                    slot = schedule.slots[number - len(given)]
                    memory[number] = self.allocate(slot.dtype, slot.length)
            play(step, {})
            for number in ended:
                del memory[number]
        return Run([memory[number] for number in schedule.kept], (), watched)

    def _take(self, step: Leaf, memory: dict[int, Array], counters: Mapping[str, int]) -> list[Race]:
        match step:
            case Clear(_, (target,)):
                memory[target].fill(0)
            case Copy(_, (source, target)):
                memory[target][:] = memory[source]
            case Evaluate(_, node, (*sources, target)):
                inputs = {name: memory[number] for name, number in zip(node.inputs, sources, strict=True)}
                memory[target] = evaluate(operation(node), inputs, node.source, in_place=target in sources)
            case Dispatch(launch=launch, numbers=numbers):
                names = (buffer.name for buffer in launch.program.buffers if buffer.in_storage)
                bound = {name: memory[number] for name, number in zip(names, step.buffers, strict=True)}
                batches = self.order(math.prod(launch.grid)) if self.order else None
                return interpret(launch, bound, {**counters, **dict(numbers)}, batches, self.lanes)
        return []
