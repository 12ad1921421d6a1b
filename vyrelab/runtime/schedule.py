"""What runs, as plain data: numbered buffers, and the steps that work on them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from vyrelab.codegen.launches import Launch, Launches, past_limits
from vyrelab.codegen.segments import HostLoop
from vyrelab.ir import syntax as ir
from vyrelab.ir.dataflow import Node
from vyrelab.ir.limits import Limits
from vyrelab.ir.program import Program
from vyrelab.ir.text import expr_text
from vyrelab.ir.types import DType


class Slot(NamedTuple):
    """A buffer that the back end provides. Its content is unspecified until a step writes it."""

    name: str
    dtype: DType
    length: int

    @property
    def nbytes(self) -> int:
        return self.length * self.dtype.size


class Shader(NamedTuple):
    """WGSL. `access` declares its bindings with a letter each: r for read, w for read_write.

    If it is `proved` that its indices are in range and that its loops end, it is compiled without wgpu's checks.
    """

    text: str
    access: str
    proved: bool = False


@dataclass(frozen=True)
class Dispatch:
    """A grid of workgroups. `buffers` has a number for each storage buffer of `code`, in order.

    `parameters` are its u32 immediates: numbers, or the counters of the repeats round it. A Shader states its
    `effort`, in instructions; a Program's is estimated. `numbers` are further immediates, read by name.
    """

    name: str
    code: Program | Shader
    grid: ir.Extent
    buffers: tuple[int, ...]
    parameters: tuple[int | str, ...] = ()
    effort: int = 0
    numbers: tuple[tuple[str, int], ...] = ()
    proved: bool = False  # as a Shader is

    @property
    def launch(self) -> Launch:
        assert isinstance(self.code, Program)
        return Launch(self.code, self.grid, (*dict(self.numbers), *map(str, self.parameters)))


@dataclass(frozen=True)
class Clear:
    """Zeros for one buffer."""

    name: str
    buffers: tuple[int]


@dataclass(frozen=True)
class Copy:
    """The first buffer's content, into the second."""

    name: str
    buffers: tuple[int, int]


@dataclass(frozen=True)
class Evaluate:
    """A traced node as a whole, from its inputs into the last buffer, on a back end that `evaluates_arrays`."""

    name: str
    node: Node
    buffers: tuple[int, ...]


class Flag(NamedTuple):
    """A u32 on the device."""

    buffer: int
    word: int


@dataclass(frozen=True)
class Repeat:
    """`steps`, once for each number from `start` to `stop`, which they may read as `counter`.

    It ends early once `until` is not zero. Further turns must then change nothing, so that a back end need not
    look after every one; or else it is `gated`, and a back end that looks less often must skip their steps itself.
    """

    steps: tuple[Step, ...]
    stop: ir.Expr
    start: ir.Expr = ir.u32(0)  # noqa: RUF009 (it is immutable)
    counter: str | None = None
    until: Flag | None = None
    gated: bool = False

    def counting(self, counters: dict[str, int], turn: int) -> dict[str, int]:
        """The counters that its steps see in one turn."""
        return counters | {self.counter: turn} if self.counter else counters


Leaf = Dispatch | Clear | Copy | Evaluate
Step = Leaf | Repeat


@dataclass(frozen=True, eq=False, repr=False)
class Schedule:
    """Steps in order. The first buffers are `given` by the caller, the rest are `slots`, and a run returns the `kept`.

    >>> import numpy as np, vyrelab as vl
    >>> print(vl.plan_fusion(vl.trace(np.negative, np.ones(8, np.float32))).schedule)
    buffer 0: x, given
    buffer 1: negative_0, f32[8], kept
    kernel 0: dispatch negative_0 grid(1, 1, 1) on 0, 1
    """

    given: tuple[str, ...]
    steps: tuple[Step, ...]
    slots: tuple[Slot, ...] = ()
    kept: tuple[int, ...] = ()

    @cached_property
    def lifetimes(self) -> tuple[tuple[list[int], list[int]], ...]:
        """For each step, the slots that it is the first to use, and those that are not needed after it."""
        first: dict[int, int] = {}
        last: dict[int, int] = {}
        for position, step in enumerate(self.steps):
            for number in (n for leaf in leaves_of([step]) for n in leaf.buffers if n >= len(self.given)):
                first.setdefault(number, position)
                last[number] = position
        found = tuple((list[int](), list[int]()) for _ in self.steps)
        kept = set(self.kept)
        for number, position in first.items():
            found[position][0].append(number)
            if number not in kept:
                found[last[number]][1].append(number)
        return found

    @property
    def dispatches(self) -> list[Dispatch]:
        """Each dispatch once, however often it is repeated."""
        return [step for step in leaves_of(self.steps) if isinstance(step, Dispatch)]

    @property
    def _distinct_launches(self) -> list[Launch]:
        return list({id(each.code): each.launch for each in self.dispatches if isinstance(each.code, Program)}.values())

    def too_large(self, limits: Limits) -> str | None:
        """The first limit that it passes, in words."""
        buffers = (limits.passed_by_buffer(slot.name, slot.nbytes) for slot in self.slots)
        launches = (past_limits(each, limits) for each in self._distinct_launches)
        return next(filter(None, itertools.chain(buffers, launches)), None)

    def __repr__(self) -> str:
        described = [f"{name}, given" for name in self.given]
        described += [f"{slot.name}, {slot.dtype}[{slot.length}]" for slot in self.slots]
        buffers = (f"buffer {k}: {text}{', kept' if k in self.kept else ''}" for k, text in enumerate(described))
        return "\n".join([*buffers, *_lines(self.steps)])


class ScheduleBuilder:
    """A schedule while it is being written. Buffers go by name here."""

    def __init__(self, given: Iterable[str]) -> None:
        self.given = tuple(given)
        self.numbers = {name: number for number, name in enumerate(self.given)}
        self.steps: list[Step] = []
        self._slots: list[Slot] = []

    def add_kernel(
        self,
        kernel: Launches,
        *names: str,
        until: Flag | None = None,
        bound: Mapping[str, int] | None = None,
        given: tuple[tuple[str, int], ...] = (),
    ) -> None:
        """Add a kernel's dispatches, named by `names` in turn, and its scratch. `until` ends its loops early.

        Its buffers are those of the same names, or else as `bound`. It is `given` the values of its named numbers.
        """
        numbers, name_of = dict(self.numbers if bound is None else bound), itertools.cycle(names)
        for buffer in kernel.buffers:
            if buffer.access == "scratch":
                numbers[buffer.name] = self.new_slot(Slot(buffer.name, buffer.dtype, buffer.count))
                if not buffer.overwritten:
                    self.steps.append(Clear(names[0], (numbers[buffer.name],)))

        def step(launch: Launch | HostLoop) -> Step:
            if isinstance(launch, HostLoop):
                return Repeat(tuple(map(step, launch.body)), launch.stop, launch.start, launch.counter, until)
            buffers = tuple(numbers[buffer.name] for buffer in launch.program.buffers if buffer.in_storage)
            rest = launch.grid, buffers, launch.parameters
            return Dispatch(next(name_of), launch.program, *rest, numbers=given, proved=kernel.proved)

        self.steps += map(step, kernel.launches)

    def build(self, kept: Iterable[str] = ()) -> Schedule:
        used = {number for leaf in leaves_of(self.steps) for number in leaf.buffers}
        # A slot of no elements, or scratch that nothing uses, has no step yet to begin its life.
        unused = [
            Clear("unused", (n,)) for n in range(len(self.given), len(self.given) + len(self._slots)) if n not in used
        ]
        return Schedule(
            self.given, (*self.steps, *unused), tuple(self._slots), tuple(self.numbers[name] for name in kept)
        )

    def new_slot(self, slot: Slot) -> int:
        """Add a slot that no name stands for."""
        self._slots.append(slot)
        return len(self.given) + len(self._slots) - 1


def leaves_of(steps: Iterable[Step]) -> Iterator[Leaf]:
    """The steps at any depth that are no repeats."""
    for step in steps:
        yield from leaves_of(step.steps) if isinstance(step, Repeat) else [step]


def _lines(steps: Iterable[Step], indent: str = "") -> Iterator[str]:
    for step in steps:
        if isinstance(step, Repeat):
            until = f" until buffer {step.until.buffer}[{step.until.word}]" if step.until else ""
            yield f"{indent}repeat {step.counter or '_'} from {expr_text(step.start)} to {expr_text(step.stop)}{until}:"
            yield from _lines(step.steps, indent + "  ")
            continue
        action = type(step).__name__.lower()
        if isinstance(step, Dispatch):
            action += f" {step.code.name if isinstance(step.code, Program) else 'WGSL'} grid{step.grid}"
        yield f"{indent}{step.name}: {action} on {', '.join(map(str, step.buffers))}"
