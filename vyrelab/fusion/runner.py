"""Running a list of groups: where, on what, and with which state."""

import copy
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vyrelab.errors import LoopBudgetError
from vyrelab.fusion.arguments import NamedArrays, bind_arguments
from vyrelab.fusion.groups import Group
from vyrelab.fusion.scheduling import schedule_of
from vyrelab.ir.dataflow import Value
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.limits import Limits
from vyrelab.runtime.arrays import DeviceArray, held_device, placed_once, run_on, settle
from vyrelab.runtime.backend import Backend, Stopwatch
from vyrelab.runtime.devices import Device, DeviceLike, device_for, fall_back, fits, lacked_type
from vyrelab.runtime.opening import backend_of
from vyrelab.runtime.schedule import Schedule


class Results(dict[str, Any]):
    """Arrays by output name, and the `device` that they were computed on."""

    device: Device


class Runner:
    """The schedules of some groups, the constants that they need on each device, and their retained `state`."""

    def __init__(self, graph: ProgramGraph, groups: Sequence[Group]) -> None:
        self.graph, self._groups = graph, groups
        retained = [value for value in graph.values if value.lifetime == "retained"]
        kept = *graph.outputs, *retained
        self._given = [value.name for value in graph.flow.unproduced]
        self._kept = [value.name for value in kept]
        self._signatures = [(value.dtype.numpy, known_shape(value)) for value in kept]
        self._has_state = bool(retained)
        self.state: dict[str, DeviceArray] = {}
        self._state_lock = threading.Lock()
        self._constants = {value.name: value for value in set(graph.flow.unproduced).difference(graph.inputs)}
        self._uploaded: dict[tuple[Backend, str], DeviceArray] = {}
        self._defaults: dict[Backend, dict[str, Any]] = {}
        self._schedules: dict[bool, Schedule] = {}
        self._problems: dict[Limits, str | None] = {}
        self._fits: Device | None = None
        self._types = {dtype for dtype in graph.types if dtype.features}

    @property
    def schedule(self) -> Schedule:
        """The groups as dispatches."""
        return self._schedule(whole_arrays=False)

    def with_constants(self, data: Mapping[str, NDArray[Any]]) -> Self:
        """The same runner with other data for its constants. What is unchanged stays on the devices."""
        changed = {name: new for name, new in data.items() if not same_bits(self._constants[name].data, new)}
        if not changed:
            return self
        other = copy.copy(self)
        other._constants = self._constants | {
            name: replace(self._constants[name], data=changed[name]) for name in changed
        }
        other._uploaded = {key: array for key, array in list(self._uploaded.items()) if key[1] not in changed}
        other._defaults = {}
        return other

    def too_large(self, limits: Limits) -> str | None:
        """The first limit that a run would pass, in words."""
        if limits not in self._problems:
            given = (limits.passed_by_buffer(value.name, value.nbytes) for value in self.graph.flow.unproduced)
            self._problems[limits] = next(filter(None, given), None) or self.schedule.too_large(limits)
        return self._problems[limits]

    def prepared(self, arrays: Sequence[Any], which: DeviceLike) -> tuple[Backend, NamedArrays]:
        """Where a user's arrays would run, and those arrays by name, with the state."""
        arguments = bind_arguments(self.graph, arrays)
        return backend_of(self._device(held_device(arguments.values()), which)), self._with_state(arguments)

    def start(
        self, backend: Backend, arguments: NamedArrays, stopwatch: Stopwatch | None = None, lowered: bool = False
    ) -> dict[str, DeviceArray]:
        """Run once, without waiting, and give the outputs and the retained values. The state stays as it is.

        With `lowered`, even a back end that could evaluate operations as wholes runs their kernels.
        """
        defaults = self._defaults.get(backend) or self._upload_defaults(backend)
        schedule = self._schedule(whole_arrays=backend.evaluates_arrays and not lowered)
        kept = run_on(backend, schedule, {**defaults, **arguments}.values(), self._signatures, stopwatch)
        return dict(zip(self._kept, kept, strict=True))

    def call(self, arguments: NamedArrays, which: DeviceLike, waits: bool | None = None) -> Results:
        """Run on checked arguments, and move the state on. Results stay on the device if any argument was there.

        They also stay if it is told whether it `waits`, until they are known to be sound.
        """
        held = held_device(arguments.values())
        downloads, waits = held is None and waits is None, bool(waits)
        if not self._has_state:
            return self._finished(arguments, which, self._device(held, which), waits, downloads)
        # A back end may share an array's memory, and the caller may change the array.
        own = {
            name: array.copy()
            for name, array in arguments.items()
            if isinstance(array, np.ndarray) and self._is_state(name)
        }
        with self._state_lock:
            given = self._with_state({**arguments, **own})
            results = self._finished(given, which, self._device(held, which), waits, downloads)
            state = {name: results.pop(name) for name in self._kept if self._is_state(name)}
            origins: dict[str, str] = {}  # of a chain of successors, the last replaces the first
            for name in self.graph.flow.producers:
                if predecessor := self.graph.flow.named[name].succeeds:
                    origins[name] = origins.get(predecessor, predecessor)
                    state[origins[name]] = state[name]
            self.state = state
        return results

    def _schedule(self, whole_arrays: bool) -> Schedule:
        if whole_arrays not in self._schedules:
            self._schedules[whole_arrays] = schedule_of(self._given, self._groups, self._kept, whole_arrays)
        return self._schedules[whole_arrays]

    def _finished(
        self, arguments: NamedArrays, which: DeviceLike, device: Device, waits: bool, downloads: bool
    ) -> Results:
        results = Results(self.start(backend_of(device), arguments))
        results.device = device
        if waits or downloads:
            try:
                settle(results.values())
            except LoopBudgetError as error:
                instead = fall_back(which, device, error.cause.rstrip("."))
                return self._finished(arguments, which, instead, waits, downloads)
        if downloads:
            results.update({value.name: np.asarray(results[value.name]) for value in self.graph.outputs})
        return results

    def _device(self, held: Device | None, which: DeviceLike) -> Device:
        """Where to run. Unless told otherwise, work goes to where its arrays are."""
        if which is None and held and held is self._fits:
            return held
        stays = which is None and held is not None and fits(held, self.too_large)
        chosen = held if held and stays else device_for(which, self.too_large)
        if lacked := lacked_type(self._types, chosen):
            return fall_back(which, chosen, lacked, too_large=False)
        self._fits = chosen
        return chosen

    def _is_state(self, name: str) -> bool:
        return self.graph.flow.named[name].lifetime == "retained"

    def _with_state(self, arguments: NamedArrays) -> NamedArrays:
        return {
            **{name: kept for name, kept in self.state.items() if name not in self.graph.flow.producers},
            **arguments,
        }

    def _upload_defaults(self, backend: Backend) -> dict[str, Any]:
        """Captured constants, zeros for state, and a place for each input, in the order that a schedule takes them."""
        defaults: dict[str, Any] = dict.fromkeys(self._given)
        for name, value in self._constants.items():
            if (backend, name) not in self._uploaded:
                self._uploaded[backend, name] = placed_once(starting_content(value), backend)
            defaults[name] = self._uploaded[backend, name]
        self._defaults[backend] = defaults
        return defaults


def same_bits(old: Any, new: Any) -> bool:
    same_place = (old.ctypes.data, old.strides) == (new.ctypes.data, new.strides)
    return same_place or np.array_equal(old.view(f"u{old.itemsize}"), new.view(f"u{new.itemsize}"))


def unfused(graph: ProgramGraph) -> Runner:
    """A runner with a group for each node."""
    return Runner(graph, [Group(graph, [position]) for position in range(len(graph.nodes))])


def starting_content(value: Value) -> NDArray[Any]:
    """What a value holds if the caller does not give it: what was captured, or zeros."""
    return np.zeros(known_shape(value), value.dtype.numpy) if value.data is None else value.data


def known_shape(value: Value) -> tuple[int, ...]:
    return tuple(extent or 0 for extent in value.shape or ())
