"""From groups to the schedule that runs them."""

from collections.abc import Iterable, Sequence

from vyrelab.codegen.footprint import operation, result_of
from vyrelab.fusion.groups import Group
from vyrelab.runtime.schedule import Clear, Copy, Evaluate, Schedule, ScheduleBuilder


def step_name(position: int) -> str:
    """What the steps of a plan's group are called."""
    return f"kernel {position}"


def schedule_of(given: Iterable[str], groups: Sequence[Group], kept: Iterable[str], whole_arrays: bool) -> Schedule:
    """A schedule that computes the `kept` values from the `given` ones, and changes none of those.

    With `whole_arrays`, a group of traced nodes is evaluated node by node, and is never lowered.
    """
    builder = ScheduleBuilder(given)
    for position, group in enumerate(groups):
        add = _add_operations if whole_arrays and all(node.op for node in group.nodes) else _add_kernel
        add(builder, group, step_name(position))
    return builder.build(kept)


def _add_operations(builder: ScheduleBuilder, group: Group, name: str) -> None:
    for node in group._computed:
        op, sources = operation(node), [builder.numbers[value] for value in node.inputs.values()]
        builder.steps.append(
            Evaluate(name, node, (*sources, builder.declare(result_of(node), op.dtype, op.result_count)))
        )


def _add_kernel(builder: ScheduleBuilder, group: Group, name: str) -> None:
    starts_as = {new: old for old, new in group._inner.copies}
    for buffer in group.program.buffers:
        if buffer.access in ("write", "read_write"):
            number = builder.declare(buffer.name, buffer.dtype, buffer.count)
            if buffer.name in starts_as:
                builder.steps.append(Copy(name, (builder.numbers[starts_as[buffer.name]], number)))
            elif not buffer.overwritten:
                builder.steps.append(Clear(name, (number,)))
    builder.add_kernel(group._launches, name)
