"""The expressions, statements and buffers of the kernel IR. Class and field names are those of the JSON form."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from vyrelab.ir.index import ceil_div
from vyrelab.ir.types import DTYPES, U32, DType, Typed

Extent = tuple[int, int, int]


@dataclass(frozen=True)
class Source:
    """A line of the user's code."""

    file: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.text}".removesuffix(": ")


@dataclass(frozen=True)
class Expr:
    """Operands are evaluated left to right, and all of them: `select`, `and` and `or` do not short-circuit."""


@dataclass(frozen=True, eq=False)
class Lit(Expr, Typed):
    dtype: DType
    value: Any

    def __eq__(self, other: object) -> bool:  # by text, so that NaN equals NaN and -0.0 differs from 0.0
        return isinstance(other, Lit) and (self.dtype, repr(self.value)) == (other.dtype, repr(other.value))

    def __hash__(self) -> int:
        return hash((self.dtype, repr(self.value)))


@dataclass(frozen=True)
class Var(Expr):
    name: str


@dataclass(frozen=True)
class Load(Expr):
    """With `wide`, the four elements from 4 * index. `in_range` is a promise that saves the bounds check."""

    buffer: str
    index: Expr
    wide: bool = False
    in_range: bool = False


@dataclass(frozen=True)
class BufLen(Expr):
    buffer: str


@dataclass(frozen=True)
class InvocationId(Expr):
    axis: int


@dataclass(frozen=True)
class WorkgroupId(Expr):
    axis: int


@dataclass(frozen=True)
class LocalId(Expr):
    axis: int


@dataclass(frozen=True)
class GridSize(Expr):
    """How many invocations this program has along `axis`."""

    axis: int


@dataclass(frozen=True)
class SubgroupLocalId(Expr):
    pass


@dataclass(frozen=True)
class SubgroupSize(Expr):
    pass


@dataclass(frozen=True)
class Binop(Expr):
    op: str
    left: Expr
    right: Expr


@dataclass(frozen=True)
class Unop(Expr):
    op: str
    operand: Expr


@dataclass(frozen=True)
class Select(Expr):
    cond: Expr
    true_val: Expr
    false_val: Expr


@dataclass(frozen=True)
class Cast(Expr, Typed):
    """`dtype` is a scalar type; a vector converts lane by lane."""

    dtype: DType
    value: Expr


@dataclass(frozen=True)
class Bitcast(Expr, Typed):
    dtype: DType
    value: Expr


@dataclass(frozen=True)
class Fma(Expr):
    a: Expr
    b: Expr
    c: Expr


@dataclass(frozen=True)
class Pack(Expr):
    """A vector of four scalars, or of one scalar four times."""

    parts: tuple[Expr, ...]


@dataclass(frozen=True)
class Lane(Expr):
    value: Expr
    lane: int


@dataclass(frozen=True)
class Atomic(Expr):
    """Gives the old value. Out of range, it has no effect and gives 0."""

    op: str
    buffer: str
    index: Expr
    value: Expr
    expected: Expr | None = None


@dataclass(frozen=True)
class SubgroupBallot(Expr):
    cond: Expr


@dataclass(frozen=True)
class SubgroupShuffle(Expr):
    """`lane` is taken modulo the subgroup's size."""

    value: Expr
    lane: Expr


@dataclass(frozen=True)
class SubgroupAdd(Expr):
    value: Expr


@dataclass(frozen=True)
class OpaqueValue(Expr, Typed):
    """Its JSON kind is "opaque", like the statement's."""

    name: str
    dtype: DType


@dataclass(frozen=True)
class Call(Expr, Typed):
    name: str
    dtype: DType
    args: tuple[Expr, ...]


@dataclass(frozen=True)
class Stmt:
    source: Source | None = field(default=None, kw_only=True, compare=False, repr=False)


Body = tuple[Stmt, ...]


@dataclass(frozen=True)
class Let(Stmt):
    """Declares a mutable variable until the end of its block. It may shadow another."""

    name: str
    value: Expr


@dataclass(frozen=True)
class Assign(Stmt):
    name: str
    value: Expr


@dataclass(frozen=True)
class Store(Stmt):
    """`wide` and `in_range` are as in Load."""

    buffer: str
    index: Expr
    value: Expr
    wide: bool = False
    in_range: bool = False


@dataclass(frozen=True)
class If(Stmt):
    cond: Expr
    then: Body
    otherwise: Body = ()


@dataclass(frozen=True)
class Loop(Stmt):
    """The bounds are evaluated once. Assigning to `var` changes it for the rest of that iteration only."""

    var: str
    start: Expr
    stop: Expr
    body: Body


@dataclass(frozen=True)
class Block(Stmt):
    body: Body


@dataclass(frozen=True)
class Region(Stmt):
    name: str
    body: Body


@dataclass(frozen=True)
class Section(Stmt):
    """A program inside a merged one. Only invocations below `extent` run it, and `return` ends the section alone.

    Sections stand at the top level, with nothing between them but barriers, and see no outer variables.
    """

    name: str
    extent: Extent
    body: Body


@dataclass(frozen=True)
class Return(Stmt):
    pass


@dataclass(frozen=True)
class Barrier(Stmt):
    ordering: Literal["workgroup", "grid"]


@dataclass(frozen=True)
class Require(Stmt):
    """If `cond` is false for any invocation, the run fails with an index error that says `message`."""

    cond: Expr
    message: str


@dataclass(frozen=True)
class AsyncLoad(Stmt):
    """The JSON field "source" is `origin` here, as `source` is every statement's line."""

    origin: str
    destination: str
    offset: Expr
    size: Expr
    tag: str


@dataclass(frozen=True)
class AsyncStore(Stmt):
    origin: str
    destination: str
    offset: Expr
    size: Expr
    tag: str


@dataclass(frozen=True)
class AsyncWait(Stmt):
    tag: str


@dataclass(frozen=True)
class Resume(Stmt):
    tag: str


@dataclass(frozen=True)
class Trap(Stmt):
    address: Expr
    tag: str


@dataclass(frozen=True)
class AllReduce(Stmt):
    buffer: str
    op: str


@dataclass(frozen=True)
class Broadcast(Stmt):
    buffer: str
    root: int


@dataclass(frozen=True)
class AllGather(Stmt):
    input: str
    output: str


@dataclass(frozen=True)
class ReduceScatter(Stmt):
    input: str
    output: str
    op: str


@dataclass(frozen=True)
class IndirectDispatch(Stmt):
    count_buffer: str
    count_offset: int


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Buffer(Typed):
    """A `scratch` buffer is storage that no value is bound to; a `private` one belongs to one invocation.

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
    def nbytes(self) -> int:
        return self.count * self.dtype.size

    @property
    def workgroup_bytes(self) -> int:
        """The workgroup memory that it takes. WebGPU rounds each array up to 16 bytes."""
        return ceil_div(self.nbytes, 16) * 16 if self.access == "workgroup" else 0


class ProgramParts(Protocol):
    """What the checks and the printer read of a Program, which stands above them."""

    @property
    def name(self) -> str: ...
    @property
    def workgroup_size(self) -> Extent: ...
    @property
    def buffers(self) -> tuple[Buffer, ...]: ...
    @property
    def body(self) -> Body: ...


def lit(dtype: DType, value: Any) -> Lit:
    """A literal holding exactly what `dtype` can."""
    return Lit(dtype, DTYPES[dtype].numpy.type(value).item())


def u32(value: int) -> Lit:
    return Lit(U32, value & 0xFFFFFFFF)
