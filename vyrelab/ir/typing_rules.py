"""The type of an expression, given the types of its operands."""

from collections.abc import Mapping, Sequence

from vyrelab.ir import syntax as ir
from vyrelab.ir.operators import ATOMICS, BINARY, NUMBER, PREDICATES, UNARY, WORD
from vyrelab.ir.types import BASIC, BOOL, DTYPES, F32, LANES, U32, DType
from vyrelab.ir.walk import children, kind_of


class TypeMismatch(Exception):
    """A cause and a fix. The checker adds where it happened."""


def expect(found: str, wanted: str, what: str) -> None:
    if found != wanted:
        raise TypeMismatch(f"{what} must be {wanted}, but is {found}", f"Cast it to {wanted}.")


def expect_one_of(found: object, allowed: Mapping[str, object] | frozenset[str], what: str) -> None:
    if found not in allowed:
        raise TypeMismatch(f"{what} cannot be {found}", f"Use one of: {', '.join(sorted(allowed))}.")


def buffer_named(name: str, buffers: Mapping[str, ir.Buffer]) -> ir.Buffer:
    if name not in buffers:
        raise TypeMismatch(f"there is no buffer {name!r}", f"Declare it, or use one of: {', '.join(buffers)}.")
    return buffers[name]


def element_type(buffer: ir.Buffer, index: DType, wide: bool) -> DType:
    expect(index, U32, f"an index into {buffer.name}")
    if wide and buffer.count % LANES and not buffer.is_packed:
        raise TypeMismatch(f"{buffer.name} is accessed four wide, but has {buffer.count} elements", "Pad it.")
    return buffer.dtype.vector if wide else buffer.dtype


def type_of(expr: ir.Expr, variables: Mapping[str, DType], buffers: Mapping[str, ir.Buffer]) -> DType:
    if isinstance(expr, ir.Var):
        if expr.name not in variables:
            raise TypeMismatch(f"{expr.name!r} is not in scope", "Declare it with let, in this block or an outer one.")
        return variables[expr.name]
    return result_type(expr, [type_of(child, variables, buffers) for child in children(expr)], buffers)


def result_type(expr: ir.Expr, operands: Sequence[DType], buffers: Mapping[str, ir.Buffer]) -> DType:
    match expr:
        case ir.Lit(dtype) | ir.OpaqueValue(_, dtype) | ir.Call(_, dtype):
            expect_one_of(dtype, DTYPES, "a type")
            return dtype
        case ir.Load(name, _, wide):
            return element_type(buffer_named(name, buffers), operands[0], wide)
        case ir.BufLen(name):
            buffer_named(name, buffers)
            return U32
        case ir.InvocationId(axis) | ir.WorkgroupId(axis) | ir.LocalId(axis) | ir.GridSize(axis):
            expect_one_of(str(axis), frozenset("012"), "an axis")
            return U32
        case ir.SubgroupLocalId() | ir.SubgroupSize():
            return U32
        case ir.Binop(op) | ir.Unop(op):
            table = BINARY if isinstance(expr, ir.Binop) else UNARY
            expect_one_of(op, table, f"the operator of a {kind_of(type(expr))}")
            expect(operands[-1], operands[0], f"the right operand of {op}, like the left,")
            expect_one_of(operands[0].scalar, table[op].dtypes, f"an operand of {op}")
            return BOOL.shaped_like(operands[0]) if op in PREDICATES else operands[0]
        case ir.Select():
            if operands[0] != BOOL:
                expect(operands[0], BOOL.shaped_like(operands[1]), "the condition of a select")
            expect(operands[2], operands[1], "the false value of a select, like the true one,")
            return operands[1]
        case ir.Cast(dtype):
            expect_one_of(dtype, DTYPES, "the target of a cast")
            return dtype.shaped_like(operands[0])
        case ir.Bitcast(dtype):
            alike = frozenset(each for each in NUMBER if each.size == max(U32.size, operands[0].scalar.size))
            for side in (operands[0].scalar, dtype):
                expect_one_of(side, alike, "a side of a bitcast")
            return dtype.shaped_like(operands[0])
        case ir.Fma():
            for operand in operands:
                expect(operand, F32.shaped_like(operands[0]), "an operand of fma")
            return operands[0]
        case ir.Pack():
            expect_one_of(str(len(operands)), frozenset("14"), "the number of parts of a vector")
            for operand in operands:
                expect(operand, operands[0].scalar, "a part of a vector")
            return operands[0].vector
        case ir.Lane(_, lane):
            expect_one_of(str(lane), frozenset("0123"), "a lane")
            expect(operands[0], operands[0].vector, "the operand of lane")
            return operands[0].scalar
        case ir.Atomic(op, name, _, _, expected):
            dtype = element_type(buffer_named(name, buffers), operands[0], False)
            expect_one_of(op, ATOMICS, "an atomic operator")
            expect_one_of(dtype, WORD, "the buffer of an atomic")
            if (expected is None) == (op == "compare_exchange"):
                raise TypeMismatch("compare_exchange, and no other atomic, has `expected`", "Add or remove it.")
            for operand in operands[1:]:
                expect(operand, dtype, f"an operand of an atomic on {name}")
            return dtype
        case ir.SubgroupBallot():
            expect(operands[0], BOOL, "the condition of a ballot")
            return U32
        case ir.SubgroupShuffle() | ir.SubgroupAdd():
            expect_one_of(operands[0], NUMBER & BASIC, "the value of a subgroup operation")
            for operand in operands[1:]:
                expect(operand, U32, "the lane of a shuffle")
            return operands[0]
    raise TypeMismatch(f"{type(expr).__name__} is not an expression", "Use one of the kinds of expression.")
