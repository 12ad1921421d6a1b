"""The reference meaning of the kernel IR, in NumPy.

A batch of workgroups runs in lockstep, a statement at a time. Lockstep alone would hide races, so every access to
shared memory is also checked against the ones before it, and a caller may choose the order of the batches.
"""

import math
from collections import ChainMap
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyrelab.codegen.launches import Launch
from vyrelab.errors import InputError, OutOfRangeError
from vyrelab.ir import syntax as ir
from vyrelab.ir.effects import written_buffers
from vyrelab.ir.evaluate import PURE, apply
from vyrelab.ir.operators import OPERATORS
from vyrelab.ir.types import LANES
from vyrelab.ir.walk import children
from vyrelab.runtime.races import Actors, History, Race

SUBGROUP_SIZE = 32
POISON = 77  # fills memory that promises to be overwritten, so that a broken promise shows
BATCH_INVOCATIONS = 1 << 16
BATCH_ELEMENTS = 1 << 24  # of workgroup and private arrays
Array = NDArray[Any]
Mask = NDArray[np.bool_]


def failed(requirement: ir.Require) -> OutOfRangeError:
    where = f"\n  {requirement.source}" if requirement.source else ""
    cause, _, fix = requirement.message.partition("\nFix: ")
    return OutOfRangeError(cause + where, fix or "Keep the indices in range, with np.clip or %.")


def interpret(
    launch: Launch,
    memory: Mapping[str, Array],
    counters: Mapping[str, int],
    batches: Iterable[Array] | None = None,
    subgroup_size: int = SUBGROUP_SIZE,
) -> list[Race]:
    """Run one dispatch on flat arrays, in place. Returns the first race on each buffer.

    `batches` lists the workgroups in the order to run them; by default the last go first.
    """
    if batches is None:
        own = sum(buffer.count for buffer in launch.program.buffers if not buffer.in_storage)
        invocations = min(BATCH_INVOCATIONS, BATCH_ELEMENTS // max(1, own))
        count, step = math.prod(launch.grid), max(1, invocations // math.prod(launch.program.workgroup_size))
        batches = (np.arange(max(0, stop - step), stop) for stop in range(count, 0, -step))
    written = written_buffers(launch.program.body)
    histories = {name: History(len(array)) for name, array in memory.items() if name in written}
    races: dict[str, Race] = {}
    with np.errstate(all="ignore"):
        for workgroups in batches:
            batch = _Lockstep(launch, counters, workgroups, dict(memory), dict(histories), races, subgroup_size)
            batch.block(launch.program.body, np.ones(batch.count, bool))
    return list(races.values())


class _Lockstep:
    """Workgroups that run together. A value has a row for each invocation, or one for all, and a column a lane."""

    def __init__(
        self,
        launch: Launch,
        counters: Mapping[str, int],
        workgroups: Array,
        memory: dict[str, Array],
        histories: dict[str, History],
        races: dict[str, Race],
        subgroup_size: int,
    ) -> None:
        self.program, self.memory, self.histories, self.races = launch.program, memory, histories, races
        size = math.prod(self.program.workgroup_size)
        self.count = len(workgroups) * size
        self.slot, self.local = np.divmod(np.arange(self.count), size)
        self.workgroup = workgroups[self.slot]
        self.epochs = np.zeros(len(workgroups), np.int32)
        self.subgroup_size = subgroup_size
        self.lane = self.local % subgroup_size
        self.leader = np.arange(self.count) - self.lane
        local = np.unravel_index(self.local, self.program.workgroup_size, order="F")
        group = np.unravel_index(self.workgroup, launch.grid, order="F")
        position = [group[k] * self.program.workgroup_size[k] + local[k] for k in range(3)]
        self.ids: dict[type, Any] = {ir.LocalId: local, ir.WorkgroupId: group, ir.InvocationId: position}
        self.scope: ChainMap[str, Array] = ChainMap({name: np.asarray(v, np.uint32) for name, v in counters.items()})
        self.source: ir.Source | None = None
        for buffer in self.program.buffers:
            if not buffer.in_storage:
                owners = len(workgroups) if buffer.access == "workgroup" else self.count
                memory[buffer.name] = np.full(
                    owners * buffer.count, POISON if buffer.overwritten else 0, buffer.dtype.numpy
                )
            if buffer.access == "workgroup":
                histories[buffer.name] = History(len(memory[buffer.name]))

    def block(self, body: ir.Body, active: Mask, declared: dict[str, Array] | None = None) -> Mask:
        """Run a block, and give the invocations of `active` that have not returned."""
        self.scope = self.scope.new_child(declared)
        for statement in body:
            if not active.any():
                break
            self.source = statement.source
            active = self.execute(statement, active)
        self.scope = self.scope.parents
        return active

    def execute(self, statement: ir.Stmt, active: Mask) -> Mask:
        match statement:
            case ir.Let(name, value):
                self.scope[name] = self.evaluate(value, active)
            case ir.Assign(name, value):
                owner = next(names for names in self.scope.maps if name in names)
                owner[name] = np.where(active[:, None], self.evaluate(value, active), owner[name])
            case ir.Store():
                self.store(statement, active)
            case ir.If(cond, then, otherwise):
                taken = self.column(cond, active)
                return self.block(then, active & taken) | self.block(otherwise, active & ~taken)
            case ir.Loop(var, start, stop, body):
                counter, end = self.column(start, active), self.column(stop, active)
                running = active & (counter < end)
                while running.any():
                    survivors = self.block(body, running, {var: counter[:, None]})
                    active = (active & ~running) | survivors
                    counter = counter + 1
                    running = survivors & (counter < end)
            case ir.Block(body) | ir.Region(_, body):
                return self.block(body, active)
            case ir.Section(_, extent, body):
                inside = [position < end for position, end in zip(self.ids[ir.InvocationId], extent, strict=True)]
                self.block(body, active & np.all(inside, axis=0))
            case ir.Return():
                return np.zeros_like(active)
            case ir.Barrier():
                self.epochs += active.reshape(len(self.epochs), -1).any(axis=1)
            case ir.Require(cond):
                if (active & ~self.column(cond, active)).any():
                    raise failed(statement)
        return active

    def column(self, expr: ir.Expr, active: Mask) -> Array:
        """A scalar expression, as one value for each invocation."""
        return np.broadcast_to(self.evaluate(expr, active), (self.count, 1))[:, 0]

    def evaluate(self, expr: ir.Expr, active: Mask) -> Array:
        if isinstance(expr, PURE):
            return apply(expr, [self.evaluate(child, active) for child in children(expr)])
        match expr:
            case ir.Var(name):
                return self.scope[name]
            case ir.InvocationId(axis) | ir.WorkgroupId(axis) | ir.LocalId(axis):
                return self.ids[type(expr)][axis].astype(np.uint32)[:, None]
            case ir.Load(name, _, wide):
                rows, elements = self.locate(expr, active)
                self.check(name, "read", rows, elements)
                result = np.zeros((self.count, LANES if wide else 1), self.memory[name].dtype)
                result[rows] = self.memory[name][elements]
                return result
            case ir.Atomic():
                return self.atomic(expr, active)[:, None]
        return self.subgroup(expr, active)[:, None]

    def locate(self, access: ir.Load | ir.Store | ir.Atomic, active: Mask) -> tuple[Array, Array]:
        """The invocations whose access is in range, and the elements that each one reaches."""
        buffer = self.program.declared[access.buffer]
        width = LANES if getattr(access, "wide", False) else 1
        first = self.column(access.index, active).astype(np.int64) * width
        in_range = getattr(access, "in_range", False)
        # Packed memory is padded to whole vectors, and the last may be loaded for the lanes that it has.
        needed = 1 if in_range and buffer.is_packed and isinstance(access, ir.Load) else width
        inside = first + needed <= buffer.count
        if in_range and (active & ~inside).any():
            raise InputError(
                f"{self.program.name} marks an access to {buffer.name} as in_range, but reaches element "
                f"{first[active & ~inside][0]} of {buffer.count}.",
                "Leave in_range out.",
            )
        rows = np.flatnonzero(active & inside)
        owner = 0 if buffer.in_storage else self.slot[rows] if buffer.access == "workgroup" else rows
        elements = np.minimum(first[rows, None] + np.arange(width), buffer.count - 1)
        return rows, elements + np.reshape(owner * buffer.count, (-1, 1))

    def check(self, name: str, kind: str, rows: Array, elements: Array, matters: Mask | bool = True) -> None:
        if name in self.histories and name not in self.races:
            rows = np.repeat(rows, elements.shape[1])
            actors = Actors(self.local[rows], self.workgroup[rows], self.epochs[self.slot[rows]])
            if conflict := self.histories[name].record(kind, elements.ravel(), actors, matters):
                self.report(name, conflict[0], conflict[1], kind, conflict[2])

    def report(self, name: str, element: int, first: str, second: str, within_workgroup: bool) -> None:
        element %= self.program.declared[name].count
        race = Race(self.program.name, name, element, first, second, within_workgroup, self.source)
        self.races.setdefault(name, race)

    def store(self, store: ir.Store, active: Mask) -> None:
        rows, elements = self.locate(store, active)
        values = np.broadcast_to(self.evaluate(store.value, active), (self.count, elements.shape[1]))[rows]
        array = self.memory[store.buffer]
        self.check(store.buffer, "write", rows, elements, _differ(array[elements], values).ravel())
        array[elements] = values
        if (lost := _differ(array[elements], values).any(axis=1)).any():  # two of these very writes disagreed
            element = elements[lost][0, 0]
            groups = self.workgroup[rows[elements[:, 0] == element]]
            self.report(store.buffer, int(element), "write", "write", len(set(groups)) == 1)

    def atomic(self, atomic: ir.Atomic, active: Mask) -> Array:
        """Run an atomic, with invocations in order. Those at one element form a run of the sorted accesses."""
        rows, elements = self.locate(atomic, active)
        operands = [self.column(operand, active) for operand in children(atomic)[1:]]
        self.check(atomic.buffer, "atomic", rows, elements)
        order = np.argsort(elements[:, 0], kind="stable")
        rows, places, array = rows[order], elements[order, 0], self.memory[atomic.buffer]
        values, old = operands[0][rows], np.zeros(self.count, array.dtype)
        if not len(rows):
            return old
        if atomic.op == "compare_exchange":
            for row, place, value, expected in zip(rows, places, values, operands[1][rows], strict=True):
                old[row] = array[place]
                array[place] = value if old[row] == expected else old[row]
            return old
        continues = np.r_[False, places[1:] == places[:-1]]
        if atomic.op != "exchange":  # a scan within each run, by doubling
            combine, distance = OPERATORS[atomic.op].numpy, 1
            values = np.where(continues, values, combine(array[places], values))
            while (same := places[distance:] == places[:-distance]).any():
                values[distance:] = np.where(same, combine(values[:-distance], values[distance:]), values[distance:])
                distance *= 2
        old[rows] = np.where(continues, np.roll(values, 1), array[places])
        last = ~np.roll(continues, -1)
        array[places[last]] = values[last]
        return old

    def subgroup(self, expr: ir.Expr, active: Mask) -> Array:
        def summed(values: Array) -> Array:
            totals = np.zeros(self.count, values.dtype)
            np.add.at(totals, self.leader[active], values[active])
            return totals[self.leader]

        match expr:
            case ir.SubgroupLocalId():
                return self.lane.astype(np.uint32)
            case ir.SubgroupSize():
                return np.full(self.count, self.subgroup_size, np.uint32)
            case ir.SubgroupBallot(cond):
                return summed(self.column(cond, active).astype(np.uint32) << self.lane.astype(np.uint32))
            case ir.SubgroupAdd(value):
                return summed(self.column(value, active))
            case ir.SubgroupShuffle(value, lane):
                values = self.column(value, active)
                return values[np.minimum(self.leader + self.column(lane, active) % self.subgroup_size, self.count - 1)]
        raise AssertionError(f"{expr} cannot run")


def _differ(old: Array, new: Array) -> Mask:
    return (old != new) & ((old == old) | (new == new))
