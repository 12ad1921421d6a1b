"""The types and scopes of a program, and the limits on its size."""

import math
from collections import ChainMap
from collections.abc import Iterable
from functools import cache
from typing import get_args

import numpy as np

from vyrelab.errors import InputError, InputTypeError, LimitError, VyrelabError
from vyrelab.ir import syntax as ir
from vyrelab.ir.effects import target_of
from vyrelab.ir.limits import MAX_ELEMENTS
from vyrelab.ir.operators import REDUCERS
from vyrelab.ir.paths import Location, blocks_of
from vyrelab.ir.text import name_text, place_text
from vyrelab.ir.types import BOOL, DTYPES, U32, DType
from vyrelab.ir.typing_rules import TypeMismatch, buffer_named, element_type, expect, expect_one_of, result_type
from vyrelab.ir.walk import Element, buffers_named, children

# Statements and expressions together. At four frames a level, a recursive pass leaves a third of Python's stack free.
MAX_DEPTH = 160
MAX_PARTS = 1_000_000
MAX_BUFFERS = 100_000
MAX_WORKGROUP_INVOCATIONS = 1 << 16

_ACCESSES = sorted(get_args(ir.Access))


def check_program(program: ir.ProgramParts) -> None:
    """Raise unless every name is in scope and every type fits. The error points at the first fault."""
    _check_declarations(program)
    check_nesting(program.body, f"Program {name_text(program.name)}")
    checker = _Checker(program)
    try:
        checker.block(program.body, ("body",), {})
    except (TypeMismatch, VyrelabError) as error:
        raise placed(error, place_text(program, checker.path)) from None


def check_nesting(roots: Iterable[Element], what: str) -> None:
    """Raise past the limits on depth and parts. This does not recurse, and so makes it safe for others to."""
    level, parts = list(roots), 0
    for _ in range(MAX_DEPTH):
        if (parts := parts + len(level)) > MAX_PARTS:
            raise too_many_parts(what)
        if not (level := [child for element in level for child in children(element)]):
            return
    raise too_deep(what)


def too_deep(what: str) -> LimitError:
    cause = f"{what} is nested more than {MAX_DEPTH} levels deep."
    return LimitError(cause, "Give parts of long expressions names of their own, and flatten chains of branches.")


def too_many_parts(what: str) -> LimitError:
    cause = f"{what} has more than {MAX_PARTS:,} statements and expressions."
    return LimitError(cause, "Use loops, or split it into several kernels.")


def check_literal(literal: ir.Lit) -> None:
    dtype, value = literal.dtype, literal.value
    if dtype == BOOL:
        fits = isinstance(value, bool)
    elif dtype.is_float:
        fits = isinstance(value, int | float) and not isinstance(value, bool)
        fits = fits and not _overflow(dtype) <= abs(value) < math.inf
    else:
        fits = type(value) is int and dtype.bounds[0] <= value <= dtype.bounds[1]
    if not fits:
        raise TypeMismatch(f"{dtype} cannot hold {value!r}", f"Use a value that {dtype} holds, or another type.")


@cache
def _overflow(dtype: DType) -> int:
    """The least number that rounds to infinity."""
    limits = np.finfo(dtype.numpy)
    return 2**limits.maxexp - 2 ** (limits.maxexp - limits.nmant - 2)


def placed(error: TypeMismatch | VyrelabError, place: str) -> VyrelabError:
    """The error for a user, with `place` after its cause."""
    if isinstance(error, VyrelabError):
        return type(error)(error.cause + place, error.fix)
    cause, fix = error.args
    if cause.startswith(("a ", "an ", "the", "only ")):  # a name or a type keeps its case
        cause = cause[0].upper() + cause[1:]
    return InputTypeError(f"{cause}.{place}", fix)


def is_extent(extent: tuple[int, ...], least: int) -> bool:
    return len(extent) == 3 and all(isinstance(n, int) and n >= least for n in extent)


def _check_declarations(program: ir.ProgramParts) -> None:
    where, size = f"Program {name_text(program.name)}", program.workgroup_size
    if not is_extent(size, 1):
        raise InputError(f"{where} has the workgroup size {size}.", "Give three positive integers, such as (64, 1, 1).")
    if math.prod(size) > MAX_WORKGROUP_INVOCATIONS:
        cause = f"{where} has the workgroup size {size}, over the limit of {MAX_WORKGROUP_INVOCATIONS:,} invocations."
        raise LimitError(cause, "Use a smaller one: every device runs 256.")
    if len(program.buffers) > MAX_BUFFERS:
        raise LimitError(f"{where} has more than {MAX_BUFFERS:,} buffers.", "Split it into several kernels.")
    last = {buffer.name: position for position, buffer in enumerate(program.buffers)}
    for position, buffer in enumerate(program.buffers):
        here = f"{where}: buffers[{position}], {name_text(buffer.name)},"
        if last[buffer.name] != position:
            raise InputError(f"{here} is declared twice.", "Give each buffer its own name.")
        if buffer.dtype not in DTYPES:
            raise InputTypeError(f"{here} has the type {buffer.dtype!r}.", f"Use one of: {', '.join(DTYPES)}.")
        if buffer.access not in _ACCESSES:
            raise InputError(f"{here} has the access {buffer.access!r}.", f"Use one of: {', '.join(_ACCESSES)}.")
        if not 0 <= buffer.count <= MAX_ELEMENTS:
            error = InputError if buffer.count < 0 else LimitError
            raise error(f"{here} has {buffer.count:,} elements.", f"Give it from 0 to {MAX_ELEMENTS:,}.")


class _Checker:
    def __init__(self, program: ir.ProgramParts) -> None:
        self.path: Location = ()  # what is being checked, for an error to point at
        self.buffers = {buffer.name: buffer for buffer in program.buffers}
        self.variables: ChainMap[str, DType] = ChainMap()
        self.sectioned = any(isinstance(statement, ir.Section) for statement in program.body)

    def block(self, body: ir.Body, path: Location, declared: dict[str, DType]) -> None:
        self.variables.maps.insert(0, declared)
        for position, statement in enumerate(body):
            self.path = here = (*path, position)
            self.placement(statement, top=len(path) == 1)
            self.statement(statement, self.operand_types(statement, here))
            for name, inner in blocks_of(statement):
                self.block(inner, (*here, name), {statement.var: U32} if isinstance(statement, ir.Loop) else {})
        del self.variables.maps[0]

    def placement(self, statement: ir.Stmt, top: bool) -> None:
        if isinstance(statement, ir.Section):
            if not top:
                raise InputError("A section is inside another statement.", "Move it to the top level.")
            if not is_extent(statement.extent, 0):
                raise InputError("An extent must be three counts.", "Write one such as (64, 1, 1).")
        elif top and self.sectioned and not isinstance(statement, ir.Barrier):
            raise InputError("Only barriers may stand between sections.", "Move it into a section.")

    def statement(self, statement: ir.Stmt, types: list[DType]) -> None:
        for name in buffers_named(statement).values():
            buffer_named(name, self.buffers)
        self.writable(statement)
        match statement:
            case ir.Let(name):
                self.variables[name] = types[0]
            case ir.Assign(name):
                expect(types[0], self.variable(name), f"a value assigned to {name_text(name)}")
            case ir.Store(name, wide=wide):
                stored = element_type(self.buffers[name], types[0], wide)
                expect(types[1], stored, f"a value stored in {name_text(name)}")
            case ir.If() | ir.Require():
                expect(types[0], BOOL, "a condition")
            case ir.Loop() | ir.AsyncLoad() | ir.AsyncStore() | ir.Trap():
                for found in types:
                    expect(found, U32, "a loop's bound" if isinstance(statement, ir.Loop) else "an offset or a size")
            case ir.Barrier(ordering):
                expect_one_of(ordering, frozenset({"workgroup", "grid"}), "a barrier's ordering")
            case ir.AllReduce(op=op) | ir.ReduceScatter(op=op):
                expect_one_of(op, REDUCERS, "the operator of a reduction")
            case ir.Broadcast(root=number) | ir.IndirectDispatch(count_offset=number):
                check_literal(ir.Lit(U32, number))

    def operand_types(self, element: Element, path: Location) -> list[DType]:
        types = []
        for name, part in vars(element).items():
            if isinstance(part, ir.Expr):
                types.append(self.expression(part, (*path, name)))
            elif isinstance(part, tuple) and isinstance(element, ir.Expr):
                types += [self.expression(item, (*path, name, k)) for k, item in enumerate(part)]
        self.path = path
        return types

    def expression(self, expr: ir.Expr, path: Location) -> DType:
        operands = self.operand_types(expr, path)
        if isinstance(expr, ir.Var):
            return self.variable(expr.name)
        dtype = result_type(expr, operands, self.buffers)
        if isinstance(expr, ir.Lit):
            check_literal(expr)
        if isinstance(expr, ir.Atomic):
            self.writable(expr)
        return dtype

    def variable(self, name: str) -> DType:
        if name not in self.variables:
            cause = f"The variable {name_text(name)} is not in scope."
            raise InputError(cause, "Declare it with let, in this block or an outer one.")
        return self.variables[name]

    def writable(self, element: Element) -> None:
        if (name := target_of(element)) is None:
            return
        if self.buffers[name].access == "read":
            cause = f"The buffer {name_text(name)} is written, but declared as read."
            raise InputError(cause, "Declare it as write or read_write.")
        if self.buffers[name].access == "private" and isinstance(element, ir.Atomic):
            cause = f"The buffer {name_text(name)} is private, and so has no atomics."
            raise InputError(cause, "Load and store it plainly: no other invocation sees it.")
