"""The functions that a kernel may call: those of vyrelab.lang, `math`, NumPy and a few built-ins."""

import ast
import inspect
import math
from collections.abc import Hashable
from functools import reduce
from typing import Any

import numpy as np

from vyrelab.errors import InputError, InputTypeError, UnsupportedError
from vyrelab.frontend.kernel import numbers, vocabulary
from vyrelab.frontend.kernel.expressions import BoundArray, ExpressionCompiler, at_run_time, has_effects, in_python
from vyrelab.frontend.kernel.numbers import Number, cast, describe, number
from vyrelab.ir import syntax as ir
from vyrelab.ir.operators import BY_UFUNC, OPERATORS, UNARY, WORD
from vyrelab.ir.types import BOOL, F32, I32, U32, type_list
from vyrelab.ir.walk import kind_of

FUNCTIONS = BY_UFUNC | {getattr(math, name): op for op in OPERATORS if hasattr(math, name := op.replace("is_", "is"))}
FUNCTIONS |= {abs: "abs", math.fabs: "abs", math.fmod: "rem", pow: "pow", np.power: "pow"}
FUNCTIONS |= {round: "round", np.round: "round", np.bitwise_count: "popcount", min: "min", max: "max"}
_GIVE_WORDS = (math.floor, math.ceil, math.trunc, round)
_TAKE_FLOATS = (math.fabs, np.fabs, math.fmod, math.pow)
_IDS = {kind_of(cls): cls for cls in (*ir.IDS, ir.GridSize)}  # each is named like its function in vyrelab.lang


class CallCompiler(ExpressionCompiler):
    def call(self, node: ast.Call) -> Any:
        function = self.evaluate(node.func)
        values = self.in_order([*node.args, *(keyword.value for keyword in node.keywords)])
        arguments, named = values[: len(node.args)], values[len(node.args) :]
        keywords = {str(keyword.arg): value for keyword, value in zip(node.keywords, named, strict=True)}
        if getattr(function, "__module__", None) == vocabulary.__name__ and inspect.isfunction(function):
            try:
                bound = inspect.signature(function).bind(*arguments, **keywords)
            except TypeError as error:
                fix = f"Call it as {function.__name__}({', '.join(inspect.signature(function).parameters)})."
                raise InputTypeError(f"Wrong arguments: {error}.", fix) from None
            bound.apply_defaults()
            return self.intrinsic(function.__name__, bound.args)
        if not keywords and isinstance(function, Hashable) and (found := self.known(function, arguments)) is not None:
            return found
        raise UnsupportedError(
            f"A kernel cannot call {ast.unparse(node.func)} with these arguments.",
            "Use vyrelab.lang, or the elementwise functions of math and NumPy with positional arguments. "
            "Work out any other constant outside the kernel.",
        )

    def known(self, function: Any, arguments: tuple[Any, ...]) -> Any:
        op, count = FUNCTIONS.get(function), len(arguments)
        if function is len and count == 1 and not isinstance(sized := arguments[0], Number):
            if isinstance(sized, BoundArray):
                return math.prod(sized.shape)
            return self.capture(lambda: in_python(len, sized))
        if (op or function in (int, float, bool)) and not at_run_time(*arguments):
            value = in_python(function, *arguments)
            return value.item() if isinstance(value, np.generic) else value
        if (dtype := vocabulary.written_type(function)) and count == 1:
            found = number(arguments[0]) if function is int else None
            if found and not found.dtype.is_float:
                return found if found.dtype in WORD else Number(cast(found, U32).expr, U32, plain=True)
            return cast(arguments[0], dtype)
        if function is np.where and count == 3:
            return numbers.select(*arguments)
        if function is np.clip and count == 3:
            value, low, high = self.repeatable(arguments)
            return self.binary("min", self.binary("max", value, low), high)
        if function in (min, max) and count > 2:
            return reduce(lambda left, right: self.binary(str(op), left, right), self.repeatable(arguments))
        if op is None or count != (1 if op in UNARY else 2):
            return None
        if function in _TAKE_FLOATS:
            arguments = tuple(cast(argument, F32) for argument in arguments)
        if function in _GIVE_WORDS:
            whole = number(arguments[0]).dtype in WORD
            return arguments[0] if whole else cast(numbers.unary(op, *arguments), I32)
        return numbers.unary(op, *arguments) if op in UNARY else self.binary(op, *arguments)

    def intrinsic(self, name: str, arguments: tuple[Any, ...]) -> Any:
        match name, *arguments:
            case "workgroup_size", axis:
                return self.workgroup_size[_axis(axis)]
            case _, *axes if name in _IDS:
                return Number(_IDS[name](*map(_axis, axes)), U32, plain=True)
            case ("barrier" | "grid_barrier",):
                return self.emit(ir.Barrier("workgroup" if name == "barrier" else "grid"))
            case "subgroup_ballot", condition:
                return Number(ir.SubgroupBallot(cast(condition, BOOL).expr), U32)
            case "subgroup_add" | "subgroup_shuffle", value, *lanes:
                found = cast(value, U32) if number(value).dtype == BOOL else number(value)
                picked = [cast(numbers.integer(lane, "A lane"), U32).expr for lane in lanes]
                expr = ir.SubgroupShuffle(found.expr, *picked) if picked else ir.SubgroupAdd(found.expr)
                return Number(expr, found.dtype, found.plain)
            case "fma", *operands:
                return Number(ir.Fma(*(cast(operand, F32).expr for operand in operands)), F32)
            case "bitcast", value, written:
                if BOOL in (dtype := vocabulary.required_type(written), number(value).dtype):
                    raise InputTypeError("A bool has no bits to cast.", "Convert it with k.u32(...) or bool(...).")
                return Number(ir.Bitcast(dtype, number(value).expr), dtype)
            case _, array, index, *operands if name.startswith("atomic_"):
                return self.atomic(name.removeprefix("atomic_"), writable(array), index, tuple(operands))
        written, size = arguments
        if at_run_time(size := numbers.constant(size)):
            raise InputTypeError("An array's size must be a constant.", "Use a literal, a captured number or len(...).")
        access: Any = name.removesuffix("_array")
        return vocabulary.ArrayType(access, vocabulary.required_type(written), vocabulary.as_shape(size))

    def atomic(self, op: str, array: BoundArray, index: Any, operands: tuple[Any, ...]) -> Number:
        name, dtype = array.buffer.name, array.buffer.dtype
        if dtype not in WORD or array.buffer.access == "private":
            cause = f"{name} is a {array.buffer.access} array of {dtype}, and has no atomics."
            raise InputTypeError(cause, f"Use an array of {type_list('k.{}', WORD)} that invocations share.")
        if has_effects(index, operands):  # the IR evaluates them in another order
            index, operands = self.held((index, operands))
        values = [numbers.assigned(operand, dtype, name) for operand in reversed(operands)]
        return Number(ir.Atomic(op, name, self.address(array, index), *values), dtype)


def writable(array: Any) -> BoundArray:
    if not isinstance(array, BoundArray):
        cause = f"Only the kernel's own arrays can be written, and this is {describe(array)}."
        raise InputTypeError(cause, "Pass it as a parameter, such as `out: k.Write[k.f32]`.")
    if array.buffer.access == "read":
        raise InputError(f"{array.buffer.name} is written, but declared as Read.", "Declare it as Write or ReadWrite.")
    return array


def _axis(axis: Any) -> int:
    if type(axis) is not int or axis not in range(3):
        raise InputError("An axis must be the constant 0, 1 or 2.", "Write 0 for x, 1 for y or 2 for z.")
    return axis
