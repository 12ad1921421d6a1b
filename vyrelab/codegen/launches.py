"""Splitting a program at its grid barriers, which only the end of a dispatch can provide."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from vyrelab.codegen.segments import HostLoop, Segment, cut, has_grid_barrier
from vyrelab.errors import LimitError
from vyrelab.ir import program as ir
from vyrelab.ir.graph import Kernel
from vyrelab.ir.walk import buffers_named, holds, rewrite_body, walk

MAX_LAUNCHES = 100_000


@dataclass(frozen=True)
class Launch:
    """One dispatch. Its program is sections and workgroup barriers, over just the buffers that it uses.

    `parameters` gives the variables of the loops that the host runs, so that all iterations share one shader.
    """

    program: ir.Program
    grid: ir.Extent
    parameters: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True)
class Launches:
    """`buffers` are the program's own, and the scratch that carries its locals from one dispatch to the next."""

    launches: tuple[Launch, ...]
    buffers: tuple[ir.Buffer, ...]


def extent_of(kernel: Kernel) -> ir.Extent:
    x, y, z = (count * size for count, size in zip(kernel.grid, kernel.program.workgroup_size, strict=True))
    return x, y, z


def covering_grid(body: ir.Body, workgroup_size: ir.Extent) -> ir.Extent:
    extents = [statement.extent for statement in body if isinstance(statement, ir.Section)]
    x, y, z = (max((-(-extent[k] // workgroup_size[k]) for extent in extents), default=0) for k in range(3))
    return x, y, z


def sections_of(kernel: Kernel) -> ir.Body:
    """The body as sections and barriers, with the sizes that the host knows written as literals."""
    program, body = kernel.program, kernel.program.body
    if not any(isinstance(statement, ir.Section) for statement in body):
        body = (ir.Section(program.name, extent_of(kernel), body),)

    def resolved(section: ir.Section) -> ir.Section:
        def change(element: Any) -> Any:
            if isinstance(element, ir.BufLen):
                return ir.u32(program._buffers[element.buffer].count)
            return ir.u32(section.extent[element.axis]) if isinstance(element, ir.GridSize) else element

        needed = holds(section, (ir.BufLen, ir.GridSize))
        return replace(section, body=rewrite_body(section.body, change)) if needed else section

    return tuple(resolved(each) if isinstance(each, ir.Section) else each for each in body)


def split(kernel: Kernel) -> Launches:
    program = kernel.program
    buffers = dict(program._buffers)
    launches: list[Launch] = []
    pending: list[ir.Stmt] = []

    def flush() -> None:
        launches.extend(_launch(program, buffers, tuple(pending)))
        pending.clear()

    for statement in sections_of(kernel):
        if statement == ir.Barrier("grid"):
            flush()
        elif isinstance(statement, ir.Section) and has_grid_barrier(statement):
            flush()
            pieces = cut(statement, program.workgroup_size, buffers)
            shared: dict[int, list[Launch]] = {}
            for visited, (segment, parameters) in enumerate(_unrolled(pieces, {})):
                if visited == MAX_LAUNCHES:
                    raise LimitError(
                        f"The grid barriers of {statement.name} make more than {MAX_LAUNCHES:,} dispatches.",
                        "Run fewer iterations at a time, and carry the state over in a retained value.",
                    )
                if segment is not None:
                    if id(segment) not in shared:
                        shared[id(segment)] = _launch(program, buffers, (replace(statement, body=segment.body),))
                    given = tuple((name, parameters[name]) for name in segment.parameters)
                    launches.extend(replace(launch, parameters=given) for launch in shared[id(segment)])
        elif not isinstance(statement, ir.Section) or all(statement.extent):
            pending.append(statement)
    flush()
    return Launches(tuple(launches), tuple(buffers.values()))


def _unrolled(
    pieces: list[Segment | HostLoop], parameters: dict[str, int]
) -> Iterator[tuple[Segment | None, dict[str, int]]]:
    for piece in pieces:
        if isinstance(piece, Segment):
            yield piece, parameters
            continue
        for step in piece.steps(parameters):
            if not any(isinstance(inner, Segment) for inner in piece.body):
                yield None, parameters  # an iteration that launches nothing still counts against the limit
            yield from _unrolled(piece.body, parameters | {piece.parameter: step & 0xFFFFFFFF})


def _launch(program: ir.Program, buffers: Mapping[str, ir.Buffer], body: ir.Body) -> list[Launch]:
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
    return [Launch(ir.Program(program.name, program.workgroup_size, kept, body), grid)]
