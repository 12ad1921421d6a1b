"""The text form of programs. It is for reading; the JSON form is for keeping."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from vyrelab.ir import syntax as ir
from vyrelab.ir.operators import FLOAT, INTEGER
from vyrelab.ir.paths import Location, blocks_of, element_at, path_text
from vyrelab.ir.types import DType
from vyrelab.ir.walk import kind_of

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floor_div": "//", "mod": "%", "shl": "<<", "shr": ">>"}
_INFIX |= {"and": "&", "or": "|", "xor": "^", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_PREFIX = {"neg": "-", "not": "!", "bit_not": "~"}
_SUMS, _PRODUCTS = ("add", "sub"), ("mul", "div", "floor_div", "mod")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_RESERVED = {"true", "false", "nan", "inf", "let", "if", "else", "for", "in", "pass", "return"}
_RESERVED |= {"subgroup_size", "subgroup_local_id"}
_QUOTED_WIDTH = 160


class Line(NamedTuple):
    """A line of text, and the path of its statement or buffer. An "else:" has its block's, and the heading has ()."""

    text: str
    path: Location


def name_text(name: str) -> str:
    """A name as it is shown: quoted, with escapes, unless it could be nothing but a name."""
    return name if name.isidentifier() and name not in _RESERVED else repr(name)


def kind_text(element: Any) -> str:
    return kind_of(element.__class__)


def expr_text(expr: ir.Expr) -> str:
    """An expression, on one line.

    >>> expr_text(ir.Binop("mul", ir.Binop("add", ir.Var("a b"), ir.u32(1)), ir.LocalId(0)))
    "('a b' + 1u) * local_id.x"
    """
    match expr:
        case ir.Lit(dtype, value):
            return _literal_text(dtype, value)
        case ir.Var(name):
            return name_text(name)
        case ir.Load():
            return _element_text(expr)
        case ir.InvocationId(axis) | ir.WorkgroupId(axis) | ir.LocalId(axis) | ir.GridSize(axis):
            return f"{kind_text(expr)}.{'xyz'[axis] if axis in range(3) else axis}"
        case ir.Binop(op, left, right) if op in _INFIX:
            return f"{_operand_text(left, op, leading=True)} {_INFIX[op]} {_operand_text(right, op)}"
        case ir.Unop(op, operand) if op in _PREFIX:
            return _PREFIX[op] + (f"({expr_text(operand)})" if isinstance(operand, ir.Lit) else _operand_text(operand))
        case ir.Binop(op, left, right):
            return _call_text(name_text(op), (left, right))
        case ir.Unop(op, operand) | ir.Cast(op, operand):
            return _call_text(name_text(op), (operand,))
        case ir.Lane(value, lane):
            return f"{_operand_text(value)}.{'xyzw'[lane] if lane in range(4) else lane}"
        case ir.Atomic(op, buffer, index, value, expected):
            more = f", expected={expr_text(expected)}" if expected else ""
            return _call_text(name_text(f"atomic_{op}"), (ir.Load(buffer, index), value), more)
    return _fields_text(expr)


def statement_text(statement: ir.Stmt) -> str:
    """A statement's own line, without the blocks inside it."""
    match statement:
        case ir.Let(name, value):
            return f"let {name_text(name)} = {expr_text(value)}"
        case ir.Assign(name, value):
            return f"{name_text(name)} = {expr_text(value)}"
        case ir.Store():
            return f"{_element_text(statement)} = {expr_text(statement.value)}"
        case ir.If(cond):
            return f"if {expr_text(cond)}:"
        case ir.Loop(var, start, stop):
            return f"for {name_text(var)} in {_call_text('range', (start, stop))}:"
        case ir.Block():
            return "block:"
        case ir.Region(name):
            return f"region {name_text(name)}:"
        case ir.Section(name, extent):
            return f"section {name_text(name)} extent{extent}:"
    return _fields_text(statement)


def program_lines(program: ir.ProgramParts) -> list[Line]:
    lines = [Line(f"program {name_text(program.name)} workgroup_size{program.workgroup_size}:", ())]
    for position, buffer in enumerate(program.buffers):
        text = f"  {buffer.access} {name_text(buffer.name)}: {buffer.dtype}[{buffer.count}]"
        lines.append(Line(f"{text} overwritten" if buffer.overwritten else text, ("buffers", position)))
    return [*lines, *_block_lines(program.body, ("body",), "  ")]


def place_text(program: ir.ProgramParts, path: Location) -> str:
    """For an error: where a statement or an expression is, its text, and the user's line if there is one."""
    element = element_at(program, path)
    text = statement_text(element) if isinstance(element, ir.Stmt) else expr_text(element)
    text = text if len(text) <= _QUOTED_WIDTH else text[:_QUOTED_WIDTH] + "..."
    enclosing = (getattr(element_at(program, path[:end]), "source", None) for end in range(len(path), 0, -1))
    source = next(filter(None, enclosing), None)
    place = f"\n  at {path_text(path)} of program {name_text(program.name)}: {text}"
    return f"{place}\n  from {source}" if source else place


def _block_lines(body: ir.Body, path: Location, indent: str) -> Iterator[Line]:
    if not body:
        yield Line(indent + "pass", path)
    for position, statement in enumerate(body):
        here = (*path, position)
        yield Line(indent + statement_text(statement), here)
        for name, block in blocks_of(statement):
            if name == "otherwise":
                if not block:
                    continue
                yield Line(indent + "else:", (*here, name))
            yield from _block_lines(block, (*here, name), indent + "  ")


def _literal_text(dtype: DType, value: Any) -> str:
    if dtype in FLOAT and isinstance(value, float):
        return str(dtype.numpy.type(value)) if abs(value) <= float(np.finfo(dtype.numpy).max) else repr(value)
    return repr(value).lower() + ((dtype.suffix or dtype) if dtype in INTEGER else "")


def _element_text(access: ir.Load | ir.Store) -> str:
    return f"{name_text(access.buffer)}{'.x4' if access.wide else ''}[{expr_text(access.index)}]"


def _operand_text(expr: ir.Expr, outer: str = "", leading: bool = False) -> str:
    """An operand of `outer`: in brackets, except where every language agrees on the precedence."""
    if isinstance(expr, ir.Binop) and expr.op in _INFIX:
        tighter = (expr.op in _PRODUCTS and outer in _SUMS) or (expr.op in _PRODUCTS + _SUMS and outer in _COMPARISONS)
        chained = leading and any(expr.op in level and outer in level for level in (_SUMS, _PRODUCTS))
        bare = tighter or chained
    else:
        bare = bool(outer) or not (isinstance(expr, ir.Unop) and expr.op in _PREFIX)
    return expr_text(expr) if bare else f"({expr_text(expr)})"


def _call_text(function: str, arguments: Iterable[ir.Expr], more: str = "") -> str:
    return f"{function}({', '.join(map(expr_text, arguments))}{more})"


def _fields_text(element: ir.Expr | ir.Stmt) -> str:
    """`kind(field, ...)`, for the kinds that have no notation of their own."""
    parts: list[str] = []
    for name, field in vars(element).items():
        if name != "source":
            for part in field if isinstance(field, tuple) else (field,):
                show: Any = expr_text if isinstance(part, ir.Expr) else name_text if isinstance(part, str) else repr
                parts.append(show(part))
    return f"{kind_text(element)}({', '.join(parts)})" if parts else kind_text(element)
