"""The expressions, statements and buffers of the kernel IR. Class and field names are those of the JSON form."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, Literal, dataclass_transform

from vyrelab.ir.index import ceil_div
from vyrelab.ir.types import DTYPES, U32, DType, Typed

Extent = tuple[int, int, int]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Record:
    """The base of the IR's classes, which makes each a frozen dataclass."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)


class Source(Record):
    """A line of the user's code."""

    file: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.text}".removesuffix(": ")


class Expr(Record):
    """An expression. All its operands are evaluated, left to right: `select`, `and` and `or` do not short-circuit."""


class Lit(Expr, Typed):
    dtype: DType
    value: Any

    def __eq__(self, other: object) -> bool:  # by text, so that NaN equals NaN and -0.0 differs from 0.0
        return isinstance(other, Lit) and (self.dtype, repr(self.value)) == (other.dtype, repr(other.value))

    def __hash__(self) -> int:
        return hash((self.dtype, repr(self.value)))


class Var(Expr):
    name: str


class Load(Expr):
    """An element, or with `wide` the four from 4 * index. `in_range` is a promise that saves the bounds check."""

    buffer: str
    index: Expr
    wide: bool = False
    in_range: bool = False


class BufLen(Expr):
    buffer: str


class InvocationId(Expr):
    axis: int


class WorkgroupId(Expr):
    axis: int


class LocalId(Expr):
    axis: int


class GridSize(Expr):
    """How many invocations this program has along `axis`."""

    axis: int


class SubgroupLocalId(Expr):
    pass


class SubgroupSize(Expr):
    pass


class Binop(Expr):
    op: str
    left: Expr
    right: Expr


class Unop(Expr):
    op: str
    operand: Expr


class Select(Expr):
    cond: Expr
    true_val: Expr
    false_val: Expr


class Cast(Expr, Typed):
    """A conversion to the scalar type `dtype`. A vector converts lane by lane."""

    dtype: DType
    value: Expr


class Bitcast(Expr, Typed):
    dtype: DType
    value: Expr


class Fma(Expr):
    a: Expr
    b: Expr
    c: Expr


class Pack(Expr):
    """A vector of four scalars, or of one scalar four times."""

    parts: tuple[Expr, ...]


class Lane(Expr):
    value: Expr
    lane: int


class Atomic(Expr):
    """Updates an element and gives its old value. Out of range, it has no effect and gives 0."""

    op: str
    buffer: str
    index: Expr
    value: Expr
    expected: Expr | None = None


class SubgroupBallot(Expr):
    cond: Expr


class SubgroupShuffle(Expr):
    """`value` as another invocation has it. `lane` is taken modulo the subgroup's size."""

    value: Expr
    lane: Expr


class SubgroupAdd(Expr):
    value: Expr


class OpaqueValue(Expr, Typed):
    """A value that nothing is known about. Its JSON kind is "opaque", like the statement's."""

    name: str
    dtype: DType


class Call(Expr, Typed):
    name: str
    dtype: DType
    args: tuple[Expr, ...]


class Stmt(Record):
    source: Source | None = field(default=None, kw_only=True, compare=False, repr=False)


Body = tuple[Stmt, ...]


class Let(Stmt):
    """Declares a mutable variable until the end of its block. It may shadow another."""

    name: str
    value: Expr


class Assign(Stmt):
    name: str
    value: Expr


class Store(Stmt):
    """Writes an element. `wide` and `in_range` are as in Load."""

    buffer: str
    index: Expr
    value: Expr
    wide: bool = False
    in_range: bool = False


class If(Stmt):
    cond: Expr
    then: Body
    otherwise: Body = ()


class Loop(Stmt):
    """Counts `var` between bounds that are evaluated once. Assigning to it changes it for that iteration only."""

    var: str
    start: Expr
    stop: Expr
    body: Body


class Block(Stmt):
    body: Body


class Region(Stmt):
    name: str
    body: Body


class Section(Stmt):
    """A program inside a merged one. Only invocations below `extent` run it, and `return` ends the section alone.

    Sections stand at the top level, with nothing between them but barriers, and see no outer variables.
    """

    name: str
    extent: Extent
    body: Body


class Return(Stmt):
    pass


class Barrier(Stmt):
    ordering: Literal["workgroup", "grid"]


class Require(Stmt):
    """If `cond` is false for any invocation, the run fails with an index error that says `message`.

    A last line of the message that starts with "Fix: " is the error's fix.
    """

    cond: Expr
    message: str


class AsyncLoad(Stmt):
    """A copy that AsyncWait awaits. The JSON field "source" is `origin` here, as `source` is every statement's line."""

    origin: str
    destination: str
    offset: Expr
    size: Expr
    tag: str


class AsyncStore(Stmt):
    origin: str
    destination: str
    offset: Expr
    size: Expr
    tag: str


class AsyncWait(Stmt):
    tag: str


class Resume(Stmt):
    tag: str


class Trap(Stmt):
    address: Expr
    tag: str


class AllReduce(Stmt):
    buffer: str
    op: str


class Broadcast(Stmt):
    buffer: str
    root: int


class AllGather(Stmt):
    input: str
    output: str


class ReduceScatter(Stmt):
    input: str
    output: str
    op: str


class IndirectDispatch(Stmt):
    count_buffer: str
    count_offset: int


class Opaque(Stmt):
    name: str


IDS = (InvocationId, WorkgroupId, LocalId, SubgroupLocalId, SubgroupSize)
SUBGROUP = (SubgroupLocalId, SubgroupSize, SubgroupBallot, SubgroupShuffle, SubgroupAdd)
# What a WGSL kernel cannot do: these are built, saved and analysed, but never run.
UNRUNNABLE = (
    *(AsyncLoad, AsyncStore, AsyncWait, Resume, Trap, AllReduce, Broadcast, AllGather, ReduceScatter),
    *(IndirectDispatch, Opaque, OpaqueValue, Call),
)
BUFFER_FIELDS = ("buffer", "origin", "destination", "input", "output", "count_buffer")

Access = Literal["read", "write", "read_write", "scratch", "workgroup", "private"]
BOUND = ("read", "write", "read_write")  # the accesses of buffers that a node binds to values


class Buffer(Record, Typed):
    """An array of a program. A `scratch` one is storage that no value is bound to; a `private` one is an invocation's.

    Whatever is not an input starts as zeros, unless `overwritten` promises that no element is read, or left,
    without having been written.
    """

    name: str
    dtype: DType
    count: int
    access: Access
    overwritten: bool = False

    @property
    def in_storage(self) -> bool:
        return self.access not in ("workgroup", "private")

    @property
    def is_packed(self) -> bool:
        """Whether its elements share words. Only in storage do they."""
        return self.dtype.is_narrow and self.in_storage

    @property
    def nbytes(self) -> int:
        return self.count * self.dtype.size

    @property
    def workgroup_bytes(self) -> int:
        """The workgroup memory that it takes. WebGPU rounds each array up to 16 bytes."""
        return ceil_div(self.count * self.dtype.register.size, 16) * 16 if self.access == "workgroup" else 0


@dataclass(frozen=True)
class ProgramParts:
    """The fields of a Program, for the checks and the printer, which stand below it."""

    name: str
    workgroup_size: Extent
    buffers: tuple[Buffer, ...]
    body: Body


def lit(dtype: DType, value: Any) -> Lit:
    """A literal holding exactly what `dtype` can."""
    return Lit(dtype, DTYPES[dtype].numpy.type(value).item())


def joined(op: str, parts: Iterable[Expr]) -> Expr:
    """One or more `parts`, with the binary operator `op` between them."""
    return reduce(partial(Binop, op), parts)


def u32(value: int) -> Lit:
    return Lit(U32, value & 0xFFFFFFFF)
