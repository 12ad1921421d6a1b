"""Running a list of groups, on a device or on the reference."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyrelab.codegen.footprint import result_of
from vyrelab.errors import InputError, InputTypeError, UnknownNameError, warn
from vyrelab.fusion.groups import Group
from vyrelab.ir.graph import ProgramGraph, Value
from vyrelab.ir.limits import Limits
from vyrelab.ir.types import ELEMENT_BYTES, FLOAT64_WARNING, NUMPY_TYPES, as_array, narrowed
from vyrelab.runtime.array_reference import evaluate
from vyrelab.runtime.arrays import DeviceArray, Doubt, inherited_faults, past_binding_limit, placed
from vyrelab.runtime.buffers import Buffer
from vyrelab.runtime.commands import Clear, Command, Copy
from vyrelab.runtime.devices import REFERENCE, Device
from vyrelab.runtime.interpreter import POISON, SUBGROUP_SIZE
from vyrelab.runtime.races import Race

Array = NDArray[Any]
Arguments = Mapping[str, Array | DeviceArray]
COMMANDS_PER_SUBMIT = 1024


def bind_arguments(graph: ProgramGraph, arrays: Sequence[Any]) -> dict[str, Array | DeviceArray]:
    """Inputs in the graph's order, or one dict by name. Either may include the retained state."""
    if unknown := next((value for value in graph.values if value.count is None), None):
        raise InputError(f"The graph cannot run, as a shape is unknown: {unknown}.", "Give every value its shape.")
    accepted = {value.name: value for value in graph._unproduced if value.data is None and value.lifetime != "output"}
    wanted = ", ".join(map(str, graph.inputs)) or "nothing"
    if len(arrays) == 1 and isinstance(arrays[0], Mapping):
        given = dict(arrays[0])
    elif len(arrays) in (len(graph.inputs), len(accepted)):
        names = accepted if len(arrays) == len(accepted) else [value.name for value in graph.inputs]
        given = dict(zip(names, arrays, strict=True))
    else:
        raise InputTypeError(f"The graph takes {len(graph.inputs)} arrays, and got {len(arrays)}.", f"Pass {wanted}.")
    if strangers := [name for name in given if name not in accepted]:
        raise UnknownNameError(f"The graph has no input {strangers[0]!r}.", f"Pass {wanted}.")
    if missing := [value.name for value in graph.inputs if value.name not in given]:
        raise InputError(f"The input {missing[0]} is missing.", f"Pass {wanted}.")
    bound = {name: _fitted(accepted[name], array) for name, array in given.items()}
    if any(getattr(array, "dtype", None) == np.float64 and np.ndim(array) for array in given.values()):
        warn(FLOAT64_WARNING)
    return bound


def _fitted(value: Value, given: Any) -> Array | DeviceArray:
    what, dtype = f"input {value.name}", NUMPY_TYPES[value.dtype]
    if not hasattr(given, "dtype"):  # Python's numbers take any type that holds them exactly
        plain = as_array(given, what)
        given = plain.astype(dtype) if plain.dtype.kind in "iu" and (plain.astype(dtype) == plain).all() else plain
    array = given if isinstance(given, DeviceArray) else narrowed(given, what, warn_of_float64=False)
    if array.dtype != dtype:
        raise InputTypeError(f"Expected {value}, got {array.dtype}.", f"Convert it with .astype(np.{dtype}).")
    if array.shape != value.shape and not (array.size == value.count == 1):
        fix = "Plan again for this shape, or let vl.jit keep a plan for each."
        raise InputError(f"Expected {value}, got the shape {array.shape}.", fix)
    return array


class Execution:
    """Nothing here changes an input, so a run can be repeated, timed and compared."""

    def __init__(self, graph: ProgramGraph, groups: Sequence[Group]) -> None:
        self.graph, self.groups = graph, groups
        kept = [value for value in graph.values if value.lifetime in ("output", "retained")]
        self._kept = {value.name: (NUMPY_TYPES[value.dtype], _shape(value)) for value in kept}
        last_reader = {value: position for position, group in enumerate(groups) for value in group.inputs}
        self._finished_with: list[list[str]] = [[] for _ in groups]
        for value, position in last_reader.items():
            if value in graph._producers and value not in self._kept:
                self._finished_with[position].append(value)
        self._defaults: dict[Device, dict[str, DeviceArray]] = {}
        self._has_run: set[Device] = set()
        self._problems: dict[Limits, str | None] = {}

    def too_large(self, limits: Limits) -> str | None:
        if limits not in self._problems:
            largest = max(self.graph._unproduced, key=lambda value: value.nbytes, default=None)
            problems = [past_binding_limit(largest.name, largest.nbytes, limits.binding_bytes)] if largest else []
            problems += [group._executable.too_large(limits) for group in self.groups]
            self._problems[limits] = next(filter(None, problems), None)
        return self._problems[limits]

    def inputs_on(self, device: Device, arguments: Arguments) -> dict[str, DeviceArray]:
        """The arguments, with the captured constants, and zeros for state that was not given."""
        if device not in self._defaults:
            self._defaults[device] = {
                value.name: placed(_zeros(value) if value.data is None else value.data, device)
                for value in self.graph._unproduced
                if value not in self.graph.inputs
            }
        return self._defaults[device] | {name: placed(array, device) for name, array in arguments.items()}

    def run(self, device: Device, arguments: Arguments) -> dict[str, DeviceArray]:
        """The outputs and the retained values. On a device this does not wait."""
        inputs = self.inputs_on(device, arguments)
        memory = {name: array._live_data for name, array in inputs.items()}
        faults = list(inherited_faults(inputs.values()))
        if device.kind == "reference":
            for race in self.run_on_host(memory):
                warn(f"The result depends on the order in which invocations run. {race}")
        else:
            pending: list[Command] = []
            for commands in self.commands(device, memory, faults):
                pending += commands
                if len(pending) >= COMMANDS_PER_SUBMIT:
                    device._gpu.submit(pending)
                    pending = []
            if device not in self._has_run:
                device._gpu.submit(pending)
                self._has_run.add(device)
            elif batch := device._gpu.submit_soon(pending):
                faults.append(batch)
        unread = tuple(faults)
        return {name: DeviceArray(device, memory[name], *form, unread) for name, form in self._kept.items()}

    def commands(self, device: Device, memory: dict[str, Buffer], faults: list[Doubt]) -> Iterator[list[Command]]:
        """Each group's commands. `memory` gains what they write, and `faults` what they may report."""
        gpu = device._gpu
        spare: dict[int, list[Buffer]] = {}
        for group, finished_with in zip(self.groups, self._finished_with, strict=True):
            commands: list[Command] = []
            for buffer in group._results:
                nbytes = buffer.count * ELEMENT_BYTES
                memory[buffer.name] = spare[nbytes].pop() if spare.get(nbytes) else gpu.buffer(nbytes)
                if not buffer.overwritten and all(new != buffer.name for _, new in group._copies):
                    commands.append(Clear(f"clear {buffer.name}", memory[buffer.name]))
            commands += [
                Copy(f"copy {old}", memory[old], memory[new], memory[new].nbytes) for old, new in group._copies
            ]
            dispatches, fault = group._executable.commands(device, memory)
            faults += [fault] if fault else []
            for name in finished_with:  # the queue is in order, so a later group can have it
                spare.setdefault(self.graph._values[name].nbytes, []).append(memory.pop(name))
            yield commands + dispatches

    def run_on_host(
        self, memory: dict[str, Array], interpret_all: bool = False, subgroup_size: int = SUBGROUP_SIZE
    ) -> list[Race]:
        return [race for step in self.host_steps(memory, interpret_all, subgroup_size) for race in step()]

    def host_steps(
        self, memory: dict[str, Array], interpret_all: bool = False, subgroup_size: int = SUBGROUP_SIZE
    ) -> Iterator[Callable[[], list[Race]]]:
        """For each group, a function that runs it. NumPy evaluates array operations, unless `interpret_all`."""
        for group, finished_with in zip(self.groups, self._finished_with, strict=True):
            yield partial(interpret_group if interpret_all else run_group, group, memory, subgroup_size=subgroup_size)
            for name in finished_with:
                del memory[name]

    def host_memory(self, arguments: Arguments) -> dict[str, Array]:
        return {name: array._live_data for name, array in self.inputs_on(REFERENCE, arguments).items()}


def unfused(graph: ProgramGraph) -> Execution:
    return Execution(graph, [Group(graph, [position]) for position in range(len(graph.nodes))])


def interpret_group(
    group: Group,
    memory: dict[str, Array],
    order: Callable[[int], Iterable[Array]] | None = None,
    subgroup_size: int = SUBGROUP_SIZE,
) -> list[Race]:
    poison = 0 if order else POISON  # a witness reads better with zeros
    for buffer in group._results:
        memory[buffer.name] = np.full(buffer.count, poison * buffer.overwritten, NUMPY_TYPES[buffer.dtype])
    for old, new in group._copies:
        memory[new] = memory[old].copy()
    return group._executable.interpret(memory, order, subgroup_size)


def run_group(group: Group, memory: dict[str, Array], subgroup_size: int = SUBGROUP_SIZE) -> list[Race]:
    if not group._is_traced:
        return interpret_group(group, memory, None, subgroup_size)
    last_reader = {value: node for node in group._computed for value in node.inputs.values()}
    for node in group._computed:
        assert node.op is not None
        memory[result_of(node)] = evaluate(node.op, {b: memory[v] for b, v in node.inputs.items()}, node.source)
        for value in set(node.inputs.values()).difference(group.inputs, group.outputs):
            if last_reader[value] is node:
                del memory[value]
    return []


def _shape(value: Value) -> tuple[int, ...]:
    return tuple(extent or 0 for extent in value.shape or ())


def _zeros(value: Value) -> Array:
    return np.zeros(_shape(value), NUMPY_TYPES[value.dtype])
