"""A schedule made ready for one GPU: its shaders compiled, and its slots placed in as few buffers as they need."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from vyrelab.codegen.effort import BYTE_EFFORT, effort_of
from vyrelab.codegen.launches import Launch
from vyrelab.codegen.wgsl import Module, emit
from vyrelab.errors import LoopBudgetError, UnsupportedError, VyrelabError
from vyrelab.ir import syntax as ir
from vyrelab.ir.index import ceil_div
from vyrelab.ir.program import Program
from vyrelab.ir.types import U32
from vyrelab.ir.walk import kind_of, walk
from vyrelab.runtime.backend import Backend
from vyrelab.runtime.devices import Device, lacked_type
from vyrelab.runtime.gates import gated
from vyrelab.runtime.interpreter import failed
from vyrelab.runtime.schedule import Clear, Dispatch, Leaf, Repeat, Schedule, Shader, Step, leaves_of

_SLICE = "slice"  # a counter; those of kernels have "#" in their names
_LONGEST_BUNDLE = 32  # steps: one new buffer has the commands of its whole bundle made again


class Pipeline(NamedTuple):
    """A compiled shader, and the layout of its bindings."""

    handle: Any
    layout: Any


class LinkedDispatch(NamedTuple):
    """A dispatch with its pipeline."""

    name: str
    pipeline: Pipeline
    grid: ir.Extent
    buffers: tuple[int, ...]
    parameters: tuple[int | str, ...]


@dataclass(eq=False)
class Bundle:
    """Neighbouring steps that are submitted together. With no `counters`, the same memory gives the same commands."""

    steps: list[Any]  # a LinkedDispatch, a Clear or a Copy each
    effort: int
    counters: bool

    @cached_property
    def buffers(self) -> tuple[int, ...]:
        return tuple({number for step in self.steps for number in step.buffers})


@dataclass(eq=False)
class Linked:
    """What a run of a schedule replays.

    `sizes` are the bytes of the buffers that a run takes, and `places` says which of them each slot is. If `errors`
    is not empty, one more slot holds a word for each of its lists: the position from 1 of the error that occurred.
    """

    steps: tuple[Any, ...]  # bundles, and repeats of such
    sizes: list[int]
    places: list[int]
    errors: list[list[VyrelabError]]
    has_run: bool = False
    bound: dict[Any, Any] = field(default_factory=dict)  # the commands of a bundle, by it and its buffers


def link(
    schedule: Schedule, backend: Backend, compiled: Callable[[list[tuple[Shader, int]]], list[Pipeline]]
) -> Linked:
    """Link for a back end. `compiled` gives the pipelines of shaders that take so many immediates each."""
    fault_slot, errors = len(schedule.given) + len(schedule.slots), list[list[VyrelabError]]()

    emitted: dict[Any, tuple[Program, Module, int, int]] = {}  # by a program's identity: a loop's steps share theirs

    def as_wgsl(step: Step) -> Step:
        """The step with shaders for its programs. A dispatch that would take too long is repeated over slices."""
        if isinstance(step, Repeat):
            steps = (gated(each, step.until, schedule) if step.until and step.gated else each for each in step.steps)
            return replace(step, steps=tuple(map(as_wgsl, steps)))
        if not isinstance(step, Dispatch) or isinstance(program := step.code, Shader):
            return step
        if (key := (id(program), step.grid, step.parameters)) not in emitted:
            emitted[key] = program, *_emitted(step.launch, backend)
        _, module, effort, slices = emitted[key]
        access = "".join("r" if buffer.access == "read" else "w" for buffer in program.buffers if buffer.in_storage)
        buffers, parameters = step.buffers, (*dict(step.numbers).values(), *step.parameters)
        if slices > 1:
            parameters += (_SLICE,)
        if module.reports_faults:
            buffers, parameters, access = (*buffers, fault_slot), (*parameters, len(errors)), access + "w"
            errors.append([_loops_cut(program), *map(failed, module.requirements)])
        shader = Shader(module.text, access, step.proved)
        step = Dispatch(step.name, shader, module.grid, buffers, parameters, effort // slices)
        return Repeat((step,), ir.u32(slices), counter=_SLICE) if slices > 1 else step

    def alone(step: Leaf) -> Bundle:
        if not isinstance(step, Dispatch):  # what is given may be of any size, so it is taken to be the largest
            own = step.buffers[-1] - len(schedule.given)
            nbytes = sizes[places[own]] if own >= 0 else backend.device.limits.binding_bytes
            return Bundle([step], len(step.buffers) * nbytes * BYTE_EFFORT, False)
        pipeline = pipelines[step.code, len(step.parameters)]
        dispatch = LinkedDispatch(step.name, pipeline, step.grid, step.buffers, step.parameters)
        return Bundle([dispatch], step.effort, any(isinstance(each, str) for each in step.parameters))

    def in_bundles(steps: Iterable[Step]) -> tuple[Any, ...]:
        found: list[Any] = []
        for step in steps:
            if isinstance(step, Repeat):
                found.append(replace(step, steps=in_bundles(step.steps)))
                continue
            new, last = alone(step), found[-1] if found else None
            fits = isinstance(last, Bundle) and last.effort + new.effort <= backend.most_effort
            if last and fits and len(last.steps) < _LONGEST_BUNDLE:
                found[-1] = Bundle(last.steps + new.steps, last.effort + new.effort, last.counters or new.counters)
            else:
                found.append(new)
        return tuple(found)

    steps = tuple(map(as_wgsl, schedule.steps))
    shaders: list[Any] = list(
        {(each.code, len(each.parameters)) for each in leaves_of(steps) if isinstance(each, Dispatch)}
    )
    pipelines = dict(zip(shaders, compiled(shaders), strict=True))
    sizes, places = _placed(schedule)
    if errors:
        steps = (Clear(next(leaves_of(schedule.steps)).name, (fault_slot,)), *steps)
        sizes, places = [*sizes, U32.size * len(errors)], [*places, len(sizes)]
    return Linked(in_bundles(steps), sizes, places, errors)


def _emitted(launch: Launch, backend: Backend) -> tuple[Module, int, int]:
    """A launch's module, its effort, and the slices that it is run in."""
    _require_features(launch.program, backend.device)
    effort = effort_of(launch)
    slices = max(1, min(ceil_div(effort, backend.most_effort), math.prod(launch.grid)))
    if slices > 1:
        launch = replace(launch, parameters=(*launch.parameters, _SLICE))
    return emit(launch, named=False, watch_loops=backend.cuts_loops, slices=slices), effort, slices


def _loops_cut(program: Program) -> VyrelabError:
    return LoopBudgetError(
        f"{program.name} needs more than the 65,535 loop iterations that this driver allows a kernel.",
        'Spread the work over more invocations, install Mesa 25 or later, or use device="reference".',
    )


def _require_features(program: Program, device: Device) -> None:
    for part in (*program.buffers, *walk(program.body)):
        if lacked := lacked_type([getattr(part, "dtype", U32)], device):
            raise UnsupportedError(f"{program.name} cannot run: {lacked}.", 'Use another type, or device="reference".')
        if isinstance(part, ir.SUBGROUP) and "subgroup" not in device.features:
            cause = f"{program.name} uses {kind_of(type(part))}, and {device} has no subgroup operations."
            raise UnsupportedError(cause, 'Use workgroup memory instead, or another device: "reference" has them.')


def _placed(schedule: Schedule) -> tuple[list[int], list[int]]:
    """The sizes of the buffers, and the buffer of each slot. Slots of one size whose lives do not overlap share one."""
    first, sizes = len(schedule.given), list[int]()
    places = [0] * len(schedule.slots)
    spare: dict[int, list[int]] = {}
    for begun, ended in schedule.lifetimes:
        for number in begun:
            if free := spare.get(nbytes := schedule.slots[number - first].nbytes):
                places[number - first] = free.pop()
            else:
                places[number - first] = len(sizes)
                sizes.append(nbytes)
        for number in ended:
            spare.setdefault(sizes[places[number - first]], []).append(places[number - first])
    return sizes, places
