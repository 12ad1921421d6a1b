"""The IR of forward-or-changed and of persistent BFS, written in the kernel language and joined by grid barriers.

A frontier is a bitset: node v is bit v % 32 of word v // 32. An invocation takes a node, but only as far as the next
multiple of ITEM_ARCS among the arcs. Each span from there on is an item of its own, which finds its node by a search
in the offsets. So a hub's arcs are spread over many invocations, and no loop comes near Mesa 22.3's budget.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vyrelab.frontend.kernel import vocabulary as k
from vyrelab.frontend.kernel.decorator import KernelFunction, kernel
from vyrelab.ir import syntax as ir
from vyrelab.ir.check_types import check_program
from vyrelab.ir.index import ceil_div
from vyrelab.ir.program import Program
from vyrelab.ir.types import U32
from vyrelab.ir.walk import buffers_named, rewrite_body, walk

WORKGROUP_SIZE = 256
ITEM_ARCS = 64
# The words of `progress`: how many targets there are and have been reached, the level that held the last of them,
# the highest level, and whether the search is over.
WANTED, HITS, STOP, DEPTH, OVER = range(5)

_STEP = ir.Var("turn")
_GRID_BARRIER = ir.Barrier("grid")
_kernel = kernel(workgroup_size=WORKGROUP_SIZE)
Buffers = Mapping[str, tuple[ir.Access, int]]


class Problem(NamedTuple):
    node_count: int
    edge_count: int
    allow_mask: int
    query_count: int = 1
    group: int = 1  # the nodes in an item: 1, or a whole word's 32

    @property
    def node_items(self) -> int:
        return ceil_div(self.node_count, self.group)

    @property
    def items(self) -> int:
        return self.node_items + ceil_div(self.edge_count, ITEM_ARCS)

    @property
    def words(self) -> int:
        return ceil_div(self.node_count, 32)

    @property
    def edge_buffers(self) -> Buffers:
        arcs: tuple[ir.Access, int] = "read", max(1, self.edge_count)
        return {"edge_offsets": ("read", self.node_count + 1), "edge_targets": arcs, "edge_kind_mask": arcs}


def forward_pass(problem: Problem, changed_words: int, history: bool) -> Program:
    expand = _expand(problem, in_place=True)
    body = _body(expand) if history else _body(expand, changed_slot=ir.u32(0))
    return _forward_program(problem, changed_words, body)


def forward_passes(problem: Problem, changed_words: int, count: int) -> Program:
    """`count` passes that leave out the nodes in `avoid`. Those after one that changed nothing do no work."""
    previous = ir.Load("changed", ir.Binop("sub", _STEP, ir.u32(1)))
    needed = ir.Binop("or", ir.Binop("eq", _STEP, ir.u32(0)), ir.Binop("ne", previous, ir.u32(0)))
    one_pass = ir.If(needed, _body(_expand(problem, in_place=True, avoiding=True), changed_slot=_STEP))
    body = (ir.Loop(_STEP.name, ir.u32(0), ir.u32(count), (one_pass, _GRID_BARRIER)),)
    return _forward_program(problem, changed_words, body)


def persistent_search(problem: Problem, max_iters: int, names: Mapping[str, str]) -> Program:
    """A whole search. `names` has the caller's names for "seeds", "visited" and, if it is wanted, "changed"."""
    words = problem.words if problem.query_count else 0
    total = max(1, words * problem.query_count)

    @_kernel
    def seed(seeds: k.Read[k.u32], current: k.Write[k.u32], visited: k.Write[k.u32]) -> None:
        for word in range(k.invocation_id(), words, k.grid_size()):
            at = k.invocation_id(1) * words + word
            current[at] = seeds[at]
            visited[at] = seeds[at]

    count = min(max_iters, problem.node_count) if problem.query_count else 0  # no path is longer
    body = (*_region(seed), _GRID_BARRIER, _steps(problem, count, flagging="changed" in names))
    buffers: Buffers = {
        "seeds": ("read", total),
        **problem.edge_buffers,
        "visited": ("write", total),
        "changed": ("write", max(1, problem.query_count)),
        "current": ("scratch", total),
        "found": ("scratch", total),
    }
    scratch = {name: name for name in ("current", "found")}
    while {*scratch.values()} & {*names.values()}:
        scratch = {name: f"_{given}" for name, given in scratch.items()}
    return _program("persistent_bfs", buffers, body, {**names, **scratch})


def persistent_steps(problem: Problem, count: int) -> Program:
    """Up to `count` steps of one search, whose state the caller keeps. They record levels, `avoid` and `targets`."""
    words = problem.words

    @_kernel
    def record(
        step: k.u32,
        avoid: k.Read[k.u32],
        targets: k.Read[k.u32],
        current: k.ReadWrite[k.u32],
        levels: k.ReadWrite[k.u32],
        progress: k.ReadWrite[k.u32],
    ) -> None:
        if k.invocation_id() == 0 and (k.atomic_or(progress, DEPTH, 0) < step or k.atomic_or(progress, STOP, 0)):
            k.atomic_or(progress, OVER, 1)
        for word in range(k.invocation_id(), words, k.grid_size()):
            fresh = current[word]
            if fresh:
                level = step + 1
                if 0 < k.atomic_or(progress, STOP, 0) < level:
                    current[word] = 0
                else:
                    current[word] = fresh & ~avoid[word]
                    k.atomic_max(progress, DEPTH, level)
                    hits = k.u32(np.bitwise_count(fresh & targets[word]))
                    if hits and k.atomic_add(progress, HITS, hits) + hits == progress[WANTED]:
                        k.atomic_max(progress, STOP, level)
                    for bit in range(32):
                        if fresh >> bit & 1:
                            levels[word * 32 + bit] = level

    buffers: Buffers = {
        **problem.edge_buffers,
        **dict.fromkeys(["avoid", "targets"], ("read", words)),
        **dict.fromkeys(["current", "visited", "found"], ("read_write", words)),
        "levels": ("read_write", problem.node_count),
        "progress": ("read_write", OVER + 1),
    }
    steps = _steps(problem, count, flagging=False, closing=_region(record, step=_STEP))
    return _program("persistent_bfs", buffers, (steps,), {})


def class_masks(edge_count: int, class_count: int) -> Program:
    """A program that looks up a mask of 1 or 0 for each arc, which past 32 kinds holds the number of a set of them."""

    @_kernel
    def look_up(classes: k.Read[k.u32], allowed: k.Read[k.u32], masks: k.Write[k.u32]) -> None:
        masks[k.invocation_id()] = allowed[classes[k.invocation_id()]]

    return look_up.program(edge_count, allowed=class_count)


def _expand(problem: Problem, in_place: bool, avoiding: bool = False) -> KernelFunction:
    """The allowed successors of `current`: ORed into it, or else into `found` unless they are `visited`."""
    node_count, allow_mask, words = problem.node_count, problem.allow_mask, problem.words
    group, node_items, bits = problem.group, problem.node_items, max(1, node_count.bit_length())

    @_kernel
    def expand(
        changed_slot: k.u32,
        edge_offsets: k.Read[k.u32],
        edge_targets: k.Read[k.u32],
        edge_kind_mask: k.Read[k.u32],
        avoid: k.Read[k.u32],
        visited: k.Read[k.u32],
        current: k.ReadWrite[k.u32],
        found: k.ReadWrite[k.u32],
        changed: k.ReadWrite[k.u32],
    ) -> None:
        base = k.invocation_id(1) * words
        for item in range(k.invocation_id(), problem.items, k.grid_size()):
            node, span = item * group, (k.u32(item) - node_items) * ITEM_ARCS
            if item >= node_items:
                node = 0
                for halving in range(bits):
                    probe = node + (1 << bits - 1 >> halving)
                    if probe < node_count and edge_offsets[probe] <= span:
                        node = probe
            # In place, other invocations are setting bits of this word.
            word = k.atomic_or(current, base + node // 32, 0) if in_place else current[base + node // 32]
            if avoiding:
                word &= ~avoid[node // 32]
            pending = word >> node % 32 & (2**group - 1 if item < node_items else 1)
            for _ in range(np.bitwise_count(pending)):
                source = node + k.u32(np.bitwise_count(~pending & pending - 1)) if group > 1 else node
                pending &= pending - 1
                first = edge_offsets[source] if item < node_items else span
                last = (first + (ITEM_ARCS - 1)) // ITEM_ARCS * ITEM_ARCS if item < node_items else span + ITEM_ARCS
                for arc in range(first, min(last, edge_offsets[source + 1])):
                    if edge_kind_mask[arc] & allow_mask:
                        at, bit = base + edge_targets[arc] // 32, 1 << edge_targets[arc] % 32
                        if in_place:
                            if not k.atomic_or(current, at, bit) & bit:
                                k.atomic_or(changed, changed_slot, 1)
                        elif not visited[at] & bit:
                            k.atomic_or(found, at, bit)

    return expand


def _steps(problem: Problem, count: int, flagging: bool, closing: ir.Body = ()) -> ir.Stmt:
    words = problem.words

    @_kernel
    def advance(
        found: k.ReadWrite[k.u32], current: k.Write[k.u32], visited: k.ReadWrite[k.u32], changed: k.Write[k.u32]
    ) -> None:
        for word in range(k.invocation_id(), words, k.grid_size()):
            at = k.invocation_id(1) * words + word
            current[at] = found[at]
            if found[at]:
                visited[at] |= found[at]
                found[at] = 0
                if flagging:
                    k.atomic_or(changed, k.invocation_id(1), 1)

    expand = ir.Region("expand", _body(_expand(problem, in_place=False))[1:])  # less the unused changed_slot
    body = (expand, _GRID_BARRIER, *_region(advance), *closing, _GRID_BARRIER)
    return ir.Loop(_STEP.name, ir.u32(0), ir.u32(count), body)


def _forward_program(problem: Problem, changed_words: int, body: ir.Body) -> Program:
    words = max(1, problem.words)
    buffers: Buffers = {
        **problem.edge_buffers,
        "avoid": ("read", words),
        "changed_slot": ("read", 1),
        "current": ("read_write", words),
        "changed": ("read_write", changed_words),
    }
    return _program("forward_or_changed", buffers, body, {"current": "frontier"})


def _body(function: KernelFunction, **scalars: ir.Expr) -> ir.Body:
    """A kernel's body, with these expressions for its scalars. None asks for a size, so `_program` can set those."""

    def change(part: Any) -> Any:
        return scalars.get(part.buffer, part) if isinstance(part, ir.Load) else part

    return rewrite_body(function.program(1).body, change)


def _region(function: KernelFunction, **scalars: ir.Expr) -> ir.Body:
    return (ir.Region(function.name, _body(function, **scalars)),)


def _program(name: str, buffers: Buffers, body: ir.Body, renamed: Mapping[str, str]) -> Program:
    """A checked program, with those of `buffers` that `body` uses."""

    def rename(part: Any) -> Any:
        return replace(part, **{field: renamed.get(old, old) for field, old in buffers_named(part).items()})

    used = {buffer for part in walk(body) for buffer in buffers_named(part).values()}
    declared = tuple(
        ir.Buffer(renamed.get(buffer, buffer), U32, count, access)
        for buffer, (access, count) in buffers.items()
        if buffer in used
    )
    program = Program(name, (WORKGROUP_SIZE, 1, 1), declared, rewrite_body(body, rename))
    check_program(program)
    return program
