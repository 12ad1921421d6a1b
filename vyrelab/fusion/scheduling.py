"""From groups to the schedule that runs them."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from vyrelab.codegen.footprint import operation, result_of
from vyrelab.fusion.groups import Group
from vyrelab.fusion.loop_group import LoopGroup
from vyrelab.fusion.templates import Instance, instances
from vyrelab.ir import syntax as ir
from vyrelab.ir.dataflow import Node
from vyrelab.ir.types import BOOL, DType
from vyrelab.runtime.schedule import Clear, Copy, Evaluate, Flag, Repeat, Schedule, ScheduleBuilder, Slot, Step


def step_name(position: int) -> str:
    """What the steps of a plan's group are called."""
    return f"kernel {position}"


def schedule_of(given: Iterable[str], groups: Sequence[Group], kept: Collection[str], whole_arrays: bool) -> Schedule:
    """A schedule that computes the `kept` values from the `given` ones, and changes none of those.

    With `whole_arrays`, a group of traced nodes is evaluated node by node, and is never lowered.
    """
    builder = ScheduleBuilder(given)
    _Scope(builder, builder.numbers, {*builder.given, *kept}, whole_arrays).add(groups)
    return builder.build(kept)


class _Scope:
    """The values of one graph, and their buffers. One that is not `protected` may be overwritten by its last reader."""

    def __init__(
        self, builder: ScheduleBuilder, numbers: dict[str, int], protected: set[str], whole_arrays: bool
    ) -> None:
        self.builder, self.numbers, self.protected, self.whole_arrays = builder, numbers, protected, whole_arrays
        self.readers: Counter[str] = Counter()  # still to come

    def add(self, groups: Sequence[Group], name: str | None = None) -> None:
        """Add the groups' steps, under one `name` or each under its own."""
        evaluated = {group for group in groups if self.whole_arrays and all(node.op for node in group.nodes)}
        kernels = instances([group for group in groups if not (group in evaluated or group.nodes[0].loop)])
        self.readers.update(value for group in groups for node in group._computed for value in node.inputs.values())
        for position, group in enumerate(groups):
            own_name = name or step_name(position)
            for node in group._computed:
                self.readers.subtract(node.inputs.values())
                if group in evaluated:
                    self._add_operation(node, own_name)
            if group in kernels:
                self._add_kernel(group, kernels[group], own_name)
            elif group not in evaluated and isinstance(group._inner, LoopGroup):
                self._add_loop(group.nodes[0], group._inner, own_name)

    def _declare(self, value: str, dtype: DType, count: int) -> int:
        self.numbers[value] = self.builder.new_slot(Slot(value, dtype, count))
        return self.numbers[value]

    def _is_dead(self, value: str) -> bool:
        return not self.readers[value] and value not in self.protected

    def _add_operation(self, node: Node, name: str) -> None:
        op, sources = operation(node), [self.numbers[value] for value in node.inputs.values()]
        if node.updated and self._is_dead(node.updated):
            self.numbers[result_of(node)] = self.numbers[node.updated]
        else:
            self._declare(result_of(node), op.dtype, op.result_count)
        self.builder.steps.append(Evaluate(name, node, (*sources, self.numbers[result_of(node)])))

    def _add_kernel(self, group: Group, instance: Instance, name: str) -> None:
        assert not isinstance(group._inner, LoopGroup)
        buffers = {instance.values[each.name]: each for each in instance.kernel.buffers if each.access in ir.BOUND}
        starts_as = {new: old for old, new in group._inner.copies}
        olds = list(starts_as.values())
        for value, buffer in buffers.items():
            if buffer.access == "read":
                continue
            old = starts_as.get(value)
            if old and self._is_dead(old) and old not in buffers and olds.count(old) == 1:
                self.numbers[value] = self.numbers[old]
                continue
            number = self._declare(value, buffer.dtype, buffer.count)
            if old:
                self.builder.steps.append(Copy(name, (self.numbers[old], number)))
            elif not buffer.overwritten:
                self.builder.steps.append(Clear(name, (number,)))
        bound = {buffer.name: self.numbers[value] for value, buffer in buffers.items()}
        self.builder.add_kernel(instance.kernel, name, bound=bound, given=instance.numbers)

    def _add_loop(self, node: Node, group: LoopGroup, name: str) -> None:
        numbers = {inner: self.numbers[outer] for inner, outer in node.inputs.items()}
        for state, result in node.outputs.items():
            value, start = group.loop.body.flow.named[state], numbers[state]
            numbers[state] = self._declare(result, value.dtype, value.count)
            self.builder.steps.append(Copy(name, (start, numbers[state])))
        for part in group.parts:
            numbers |= self._add_steps(part, dict(numbers), name)
        self.numbers.update({result: numbers[state] for state, result in node.outputs.items()})

    def _add_steps(self, group: LoopGroup, numbers: dict[str, int], name: str) -> dict[str, int]:
        """Add a loop's steps, and give the state that they leave in other buffers than it began in.

        A step takes the state from one set of buffers to another. The next takes it back, so that none is copied.
        """
        builder, loop = self.builder, group.loop
        protected = {*numbers, *(value.name for value in loop.body.outputs)} - group.updated_in_place
        before, builder.steps = builder.steps, []
        _Scope(builder, numbers, protected, self.whole_arrays).add(group.groups, name)
        step, builder.steps = tuple(builder.steps), before
        moves = {numbers[new]: numbers[old] for old, new in loop.state.items() if numbers[new] != numbers[old]}
        if loop.until:  # the host never learns how many steps there were, so each must leave the state in one place
            done = builder.new_slot(Slot(loop.until, BOOL, 1))
            copies = (Copy(name, ends) for ends in (*moves.items(), (numbers[loop.until], done)))
            repeat = Repeat((*step, *copies), ir.u32(loop.steps), until=Flag(done, 0), gated=True)
            builder.steps += Clear(name, (done,)), repeat
            return {}
        back = _renumbered(step, moves | {old: new for new, old in moves.items()})
        if loop.steps > 1:
            builder.steps.append(Repeat((*step, *back), ir.u32(loop.steps // 2)))
        if not loop.steps % 2:
            return {}
        builder.steps += step
        return {old: numbers[new] for old, new in loop.state.items()}


def _renumbered(steps: Iterable[Step], changes: Mapping[int, int]) -> tuple[Step, ...]:
    return tuple(
        replace(step, steps=_renumbered(step.steps, changes))
        if isinstance(step, Repeat)
        else replace(step, buffers=tuple(changes.get(number, number) for number in step.buffers))  # type: ignore[arg-type]
        for step in steps
    )
