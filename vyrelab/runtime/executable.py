"""A kernel made ready to run, on a device or on the interpreter."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyrelab.codegen.launches import Launch, split
from vyrelab.codegen.wgsl import GRID_EXTENT, Shader, emit
from vyrelab.errors import UnsupportedError, VyrelabError
from vyrelab.ir import program as ir
from vyrelab.ir.graph import Kernel
from vyrelab.ir.limits import Limits
from vyrelab.ir.types import ELEMENT_BYTES, NUMPY_TYPES
from vyrelab.ir.uniformity import check_runnable
from vyrelab.ir.walk import holds, kind_of, walk
from vyrelab.runtime.arrays import Faults, LoopBudgetError, past_binding_limit
from vyrelab.runtime.buffers import Buffer
from vyrelab.runtime.commands import Clear, Command, Dispatch, Pipeline
from vyrelab.runtime.devices import Device
from vyrelab.runtime.interpreter import SUBGROUP_SIZE, failed, interpret
from vyrelab.runtime.races import Race


class _Compiled(NamedTuple):
    dispatches: list[tuple[Dispatch, tuple[str | None, ...]]]  # with the names to bind; None is the fault words
    errors: list[list[VyrelabError]]  # by shader and fault code, if any shader can report one


class Executable:
    """The caller brings the bound buffers, already holding their inputs or zeros. Scratch is made here.

    On the reference, call `interpret`. On a device, submit what `commands` gives, and `check` the faults, if there
    are any, before trusting a result.
    """

    def __init__(self, kernel: Kernel, trusted: bool = False) -> None:
        if not trusted:
            check_runnable(kernel.program)
        self.name = kernel.program.name
        parts = split(kernel)
        self.launches, self.buffers = parts.launches, parts.buffers
        self._scratch = [buffer for buffer in parts.buffers if buffer.access == "scratch"]
        self._distinct = {id(launch.program): launch for launch in self.launches}
        self._compiled: dict[Device, _Compiled] = {}

    @cached_property
    def wgsl(self) -> tuple[str, ...]:
        """Each distinct shader, in order of first use."""
        return tuple(emit(launch).text for launch in self._distinct.values())

    def too_large(self, limits: Limits) -> str | None:
        """The first limit that this passes, in words."""
        for buffer in self.buffers:
            nbytes = buffer.count * ELEMENT_BYTES * buffer.in_storage
            if problem := past_binding_limit(buffer.name, nbytes, limits.binding_bytes):
                return problem
        return next(filter(None, (past_limits(launch, limits) for launch in self._distinct.values())), None)

    def interpret(
        self,
        memory: Mapping[str, NDArray[Any]],
        order: Callable[[int], Iterable[NDArray[Any]]] | None = None,
        subgroup_size: int = SUBGROUP_SIZE,
    ) -> list[Race]:
        """Run on flat arrays, in place. `order` turns a count of workgroups into the batches to run them in."""
        scratch = {buffer.name: np.zeros(buffer.count, NUMPY_TYPES[buffer.dtype]) for buffer in self._scratch}
        races: dict[str, Race] = {}
        for launch in self.launches:
            batches = order(math.prod(launch.grid)) if order else None
            for race in interpret(launch, {**memory, **scratch}, batches, subgroup_size):
                races.setdefault(race.buffer, race)
        return list(races.values())

    def commands(self, device: Device, buffers: Mapping[str, Buffer]) -> tuple[list[Command], Faults | None]:
        compiled = self._compiled.get(device) or self._compile(device)
        commands: list[Command] = []
        if self._scratch:
            buffers = dict(buffers)
            for scratch in self._scratch:
                buffers[scratch.name] = buffer = device._gpu.buffer(scratch.count * ELEMENT_BYTES)
                if not scratch.overwritten:
                    commands.append(Clear(f"clear {scratch.name}", buffer))
        faults, words = None, None
        if compiled.errors:
            words = device._gpu.buffer(len(compiled.errors) * ELEMENT_BYTES)
            commands.append(Clear("clear faults", words))
            faults = Faults(device, words, compiled.errors)
        named: Mapping[Any, Buffer] = {**buffers, None: words} if words else buffers
        for dispatch, names in compiled.dispatches:
            bound = tuple([named[name] for name in names])
            commands.append(Dispatch(dispatch.name, dispatch.pipeline, bound, dispatch.grid, dispatch.parameters))
        return commands, faults

    def _compile(self, device: Device) -> _Compiled:
        gpu = device._gpu

        def built(launch: Launch) -> tuple[Shader, Pipeline]:
            if "subgroup" not in device.features:
                _refuse_subgroups(launch, device)
            shader = emit(launch, watch_loops=gpu.cuts_loops)
            access = "".join("r" if buffer.access == "read" else "w" for buffer in shader.buffers)
            count = len(launch.parameters) + shader.reports_faults
            return shader, gpu.pipeline(shader.anonymous, access + "w" * shader.reports_faults, "main", count)

        with ThreadPoolExecutor(8) as pool:  # most of the time is the driver's, which releases the GIL
            results = list((pool.map if len(self._distinct) > 1 else map)(built, self._distinct.values()))
        shaders, templates = [shader for shader, _ in results], {}
        for slot, (key, (shader, pipeline)) in enumerate(zip(self._distinct, results, strict=True)):
            name = self.name if len(self._distinct) == 1 else f"{self.name} ({slot + 1}/{len(self._distinct)})"
            names = (*(buffer.name for buffer in shader.buffers), *[None] * shader.reports_faults)
            templates[key] = Dispatch(name, pipeline, (), shader.grid, (slot,) * shader.reports_faults), names
        dispatches = []
        for launch in self.launches:
            dispatch, names = templates[id(launch.program)]
            parameters = (*(value for _, value in launch.parameters), *dispatch.parameters)
            dispatches.append((dispatch._replace(parameters=parameters), names))
        errors = list(map(self._errors, shaders)) if any(shader.reports_faults for shader in shaders) else []
        self._compiled[device] = _Compiled(dispatches, errors)
        return self._compiled[device]

    def _errors(self, shader: Shader) -> list[VyrelabError]:
        """What each fault code of `shader` means."""
        cut = LoopBudgetError(
            f"{self.name} needs more than the 65,535 loop iterations that this driver allows a kernel.",
            'Spread the work over more invocations, install Mesa 25 or later, or use device="reference".',
        )
        return [cut, *map(failed, shader.requirements)]


def past_limits(launch: Launch, limits: Limits) -> str | None:
    """The first limit on bindings, workgroups or their memory that one dispatch passes."""
    program, size = launch.program, launch.program.workgroup_size
    bindings = sum(buffer.in_storage for buffer in program.buffers) + holds(program.body, ir.Require)
    if bindings > limits.storage_buffers:
        return f"{program.name} binds {bindings} storage buffers, and the limit is {limits.storage_buffers}"
    if (shared := sum(buffer.workgroup_bytes for buffer in program.buffers)) > limits.workgroup_bytes:
        return f"{program.name} needs {shared:,} bytes of workgroup memory, and the limit is {limits.workgroup_bytes:,}"
    if math.prod(size) > limits.workgroup_invocations or any(map(int.__gt__, size, limits.workgroup_size)):
        allowed = f"{limits.workgroup_size}, with {limits.workgroup_invocations} invocations in all"
        return f"{program.name} has workgroup size {size}, and the limit is {allowed}"
    if math.prod(launch.grid) > GRID_EXTENT**2:
        return f"{program.name} has {math.prod(launch.grid):,} workgroups, and the limit is {GRID_EXTENT**2:,}"
    return None


def _refuse_subgroups(launch: Launch, device: Device) -> None:
    for element in walk(launch.program.body):
        if isinstance(element, ir.SUBGROUP):
            raise UnsupportedError(
                f"{launch.program.name} uses {kind_of(type(element))}, and {device} has no subgroup operations.",
                'Use workgroup memory instead, or another device: "reference" has them.',
            )
