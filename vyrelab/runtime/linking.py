"""A schedule made ready for one GPU: its shaders compiled, and its slots placed in as few buffers as they need."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from vyrelab.codegen.wgsl import emit
from vyrelab.errors import LoopBudgetError, UnsupportedError, VyrelabError
from vyrelab.ir import syntax as ir
from vyrelab.ir.program import Program
from vyrelab.ir.types import U32
from vyrelab.ir.walk import kind_of, walk
from vyrelab.runtime.backend import Backend
from vyrelab.runtime.devices import Device
from vyrelab.runtime.interpreter import failed
from vyrelab.runtime.schedule import Clear, Dispatch, Repeat, Schedule, Shader, Step, leaves_of

_COMPILING_THREADS = 8  # most of the time is the driver's, which releases the GIL


class Pipeline(NamedTuple):
    """A compiled shader, and the layout of its bindings."""

    handle: Any
    layout: Any


class LinkedDispatch(NamedTuple):
    """A dispatch with its pipeline. After the dispatch's own buffers and parameters come those that report faults."""

    name: str
    pipeline: Pipeline
    grid: ir.Extent
    buffers: tuple[int, ...]
    parameters: tuple[int | str, ...]


@dataclass(eq=False)
class Linked:
    """What a run of a schedule replays.

    `sizes` are the bytes of the buffers that a run takes, and `places` says which of them each slot is. If `errors`
    is not empty, one more slot holds a word for each of its lists: the position from 1 of the error that occurred.
    """

    steps: tuple[Any, ...]  # as in the schedule, with a LinkedDispatch for each Dispatch
    sizes: list[int]
    places: list[int]
    errors: list[list[VyrelabError]]
    has_run: bool = False


def link(schedule: Schedule, backend: Backend, compiled: Callable[[Shader, int], Pipeline]) -> Linked:
    """Link for a back end. `compiled` gives the pipeline of a shader that takes so many immediates."""
    dispatches, errors = schedule.dispatches, list[list[VyrelabError]]()
    fault_slot = len(schedule.given) + len(schedule.slots)
    shaders, calls = [], []
    for dispatch in dispatches:
        shader, grid, faults = _shader_of(dispatch, backend)
        buffers, parameters = dispatch.buffers, dispatch.parameters
        if faults:
            buffers, parameters = (*buffers, fault_slot), (*parameters, len(errors))
            errors.append(faults)
        shaders.append((shader, len(parameters)))
        calls.append((grid, buffers, parameters))
    distinct = list(dict.fromkeys(shaders))
    with ThreadPoolExecutor(_COMPILING_THREADS) as pool:
        made = (pool.map if len(distinct) > 1 else map)(lambda each: compiled(*each), distinct)
        pipelines = dict(zip(distinct, made, strict=True))
    remaining = zip(shaders, calls, strict=True)

    def linked(step: Step) -> Any:
        if isinstance(step, Dispatch):
            shader, call = next(remaining)
            return LinkedDispatch(step.name, pipelines[shader], *call)
        return replace(step, steps=tuple(map(linked, step.steps))) if isinstance(step, Repeat) else step

    steps, (sizes, places) = tuple(map(linked, schedule.steps)), _placed(schedule)
    if errors:
        steps = (Clear(next(leaves_of(schedule.steps)).name, (fault_slot,)), *steps)
        sizes, places = [*sizes, U32.size * len(errors)], [*places, len(sizes)]
    return Linked(steps, sizes, places, errors)


def _shader_of(dispatch: Dispatch, backend: Backend) -> tuple[Shader, ir.Extent, list[VyrelabError]]:
    """A dispatch's shader and grid, and what each of its fault codes means, if it reports any."""
    if isinstance(program := dispatch.code, Shader):
        return program, dispatch.grid, []
    _require_features(program, backend.device)
    module = emit(dispatch.launch, named=False, watch_loops=backend.cuts_loops)
    access = "".join("r" if buffer.access == "read" else "w" for buffer in program.buffers if buffer.in_storage)
    if not module.reports_faults:
        return Shader(module.text, access), module.grid, []
    cut = LoopBudgetError(
        f"{program.name} needs more than the 65,535 loop iterations that this driver allows a kernel.",
        'Spread the work over more invocations, install Mesa 25 or later, or use device="reference".',
    )
    return Shader(module.text, access + "w"), module.grid, [cut, *map(failed, module.requirements)]


def _require_features(program: Program, device: Device) -> None:
    for buffer in program.buffers:
        if buffer.dtype.feature and buffer.dtype.feature not in device.features:
            cause = f"{program.name} uses {buffer.dtype}, and {device} lacks the feature {buffer.dtype.feature}."
            raise UnsupportedError(cause, 'Use another type, or another device: "reference" has them all.')
    if "subgroup" not in device.features:
        for element in walk(program.body):
            if isinstance(element, ir.SUBGROUP):
                raise UnsupportedError(
                    f"{program.name} uses {kind_of(type(element))}, and {device} has no subgroup operations.",
                    'Use workgroup memory instead, or another device: "reference" has them.',
                )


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
