"""Splitting a program at its grid barriers, which only the end of a dispatch can provide."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from vyrelab.codegen.segments import HostLoop, Segment, cut, has_grid_barrier
from vyrelab.errors import LimitError
from vyrelab.ir import syntax as ir
from vyrelab.ir.evaluate import turns
from vyrelab.ir.index import ceil_div
from vyrelab.ir.limits import Limits
from vyrelab.ir.program import Kernel, Program
from vyrelab.ir.uniformity import check_runnable
from vyrelab.ir.walk import buffers_named, holds, rewrite_body, walk

MAX_LAUNCHES = 100_000
GRID_EXTENT = 65535  # workgroups along one axis of a dispatch


@dataclass(frozen=True)
class Launch:
    """One dispatch. Its program is sections and workgroup barriers, over just the buffers that it uses.

    `parameters` names the counters of the host's loops that it reads, so that all their turns share one shader.
    """

    program: Program
    grid: ir.Extent
    parameters: tuple[str, ...] = ()


@dataclass(frozen=True)
class Launches:
    """A kernel as dispatches. `buffers` are its own, and the scratch that carries its locals between them.

    They are `proved` if the compiler wrote every index and loop itself.
    """

    launches: tuple[Launch | HostLoop, ...]
    buffers: tuple[ir.Buffer, ...]
    proved: bool = False


def extent_of(kernel: Kernel) -> ir.Extent:
    x, y, z = (count * size for count, size in zip(kernel.grid, kernel.program.workgroup_size, strict=True))
    return x, y, z


def covering_grid(body: ir.Body, workgroup_size: ir.Extent) -> ir.Extent:
    extents = [statement.extent for statement in body if isinstance(statement, ir.Section)]
    x, y, z = (max((ceil_div(extent[k], workgroup_size[k]) for extent in extents), default=0) for k in range(3))
    return x, y, z


def sections_of(kernel: Kernel) -> ir.Body:
    """The body as sections and barriers, with the sizes that the host knows written as literals."""
    program, body = kernel.program, kernel.program.body
    if not any(isinstance(statement, ir.Section) for statement in body):
        body = (ir.Section(program.name, extent_of(kernel), body),)

    def resolved(section: ir.Section) -> ir.Section:
        def change(element: Any) -> Any:
            if isinstance(element, ir.BufLen):
                return ir.u32(program.declared[element.buffer].count)
            return ir.u32(section.extent[element.axis]) if isinstance(element, ir.GridSize) else element

        needed = holds(section, (ir.BufLen, ir.GridSize))
        return replace(section, body=rewrite_body(section.body, change)) if needed else section

    return tuple(resolved(each) if isinstance(each, ir.Section) else each for each in body)


def split(kernel: Kernel) -> Launches:
    """The dispatches of a kernel, with its loops round grid barriers left as loops."""
    program = kernel.program
    buffers = dict(program.declared)
    launches: list[Launch | HostLoop] = []
    pending: list[ir.Stmt] = []

    def flush() -> None:
        launches.extend(_launch(program, buffers, tuple(pending)))
        pending.clear()

    def launched(section: ir.Section, pieces: Iterable[Segment | HostLoop]) -> Iterator[Launch | HostLoop]:
        for piece in pieces:
            if isinstance(piece, Segment):
                yield from _launch(program, buffers, (replace(section, body=piece.body),), piece.parameters)
            elif body := tuple(launched(section, piece.body)):
                yield replace(piece, body=body)

    for statement in sections_of(kernel):
        if statement == ir.Barrier("grid"):
            flush()
        elif isinstance(statement, ir.Section) and has_grid_barrier(statement):
            flush()
            launches += launched(statement, cut(statement, program.workgroup_size, buffers))
        elif not isinstance(statement, ir.Section) or all(statement.extent):
            pending.append(statement)
    flush()
    return Launches(tuple(launches), tuple(buffers.values()))


def distinct(launches: Iterable[Launch | HostLoop]) -> Iterator[Launch]:
    """Each launch once, in order."""
    for each in launches:
        yield from distinct(each.body) if isinstance(each, HostLoop) else [each]


def dispatch_count(name: str, launches: Iterable[Launch | HostLoop]) -> int:
    """How many dispatches they make. A turn that makes none counts against the limit too."""
    budget = MAX_LAUNCHES

    def count(launch: Launch | HostLoop, counters: dict[str, int]) -> int:
        nonlocal budget
        if isinstance(launch, Launch):
            budget -= 1
            return 1
        made = 0
        for turn in turns(launch.start, launch.stop, counters):
            in_turn = sum(count(inner, counters | {launch.counter: turn}) for inner in launch.body)
            made, budget = made + in_turn, budget - (0 if in_turn else 1)
            if budget < 0:
                raise LimitError(
                    f"The grid barriers of {name} make more than {MAX_LAUNCHES:,} dispatches.",
                    "Run fewer iterations at a time, and carry the state over in a retained value.",
                )
        return made

    return sum(count(launch, {}) for launch in launches)


def _launch(
    program: Program, buffers: Mapping[str, ir.Buffer], body: ir.Body, parameters: tuple[str, ...] = ()
) -> list[Launch]:
    """The dispatch that runs `body`, or none if nothing could tell that it ran."""
    used: set[str] = set()
    written: set[str] = set()
    observable = False
    for element in walk(body):
        used.update(buffers_named(element).values())
        if isinstance(element, ir.Store | ir.Atomic):
            written.add(element.buffer)
            observable |= buffers[element.buffer].in_storage
        observable |= isinstance(element, (ir.Require, *ir.UNRUNNABLE))
    grid = covering_grid(body, program.workgroup_size)
    if not observable or not all(grid):
        return []
    kept = tuple(
        replace(buffer, access="read_write" if name in written else "read") if buffer.in_storage else buffer
        for name, buffer in buffers.items()
        if name in used
    )
    return [Launch(Program(program.name, program.workgroup_size, kept, body), grid, parameters)]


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


def checked_split(kernel: Kernel, written: Iterable[Program]) -> Launches:
    """`split`, once the user's programs in the kernel are known to run, and in a bounded number of dispatches."""
    for program in written:
        check_runnable(program)
    parts = split(kernel)
    dispatch_count(kernel.program.name, parts.launches)
    return parts
