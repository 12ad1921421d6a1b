"""A copy of a function's code that asks a hook about each thing that it calls or subscripts.

NumPy tells a stand-in nothing of `np.zeros(n)` or `table[traced]`. Patching NumPy would change it for other threads,
and source is not always to be had, so the bytecode is changed. A call of `f` becomes one of `hook @ f`, and `a[k]`
becomes `hook[a, k]`, and a class pattern tests `hook % subject`;
 files, lines and names stay as they are.
"""

import sys
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from bytecode import BinaryOp, Bytecode, Instr

_NULL_ABOVE = sys.version_info >= (3, 13)  # whether the slot for a method's `self` lies above the callee


def rewritten(function: FunctionType, hook: Any) -> FunctionType:
    code = _rewritten(function.__code__, function.__code__.co_filename, hook)
    if code is function.__code__:
        return function
    copy = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


@lru_cache(maxsize=1 << 12)
def _rewritten(code: CodeType, _filename: str, hook: Any) -> CodeType:
    """Code from two files can be equal, so the file is in the key."""
    if any(constant is hook for constant in code.co_consts):
        return code
    try:
        listing, changed = Bytecode.from_code(code), list[Any]()
        for item in listing:
            if isinstance(item, Instr):
                _append(changed, item, hook)
            else:
                changed.append(item)
        listing[:] = changed
        return listing.to_code()
    except Exception:  # on a Python that the package does not know yet, the function only takes more breaks
        return code


def _append(done: list[Any], instruction: Instr, hook: Any) -> None:
    name, arg = instruction.name, instruction.arg

    def made(name: str, *arg: Any) -> Instr:
        return Instr(name, *arg, location=instruction.location)

    if isinstance(arg, CodeType):
        done.append(made(name, _rewritten(arg, arg.co_filename, hook)))
    elif name == "LOAD_METHOD" or (
        name == "LOAD_ATTR" and isinstance(arg, tuple) and arg[0]
    ):  # bind it, to see it whole
        done += made("LOAD_ATTR", (False, arg[1]) if isinstance(arg, tuple) else arg), made("PUSH_NULL")
        done += [] if _NULL_ABOVE else [made("SWAP", 2)]
    elif name == "BINARY_SUBSCR" or (name == "BINARY_OP" and getattr(arg, "name", "") == "SUBSCR"):
        done += made("BUILD_TUPLE", 2), made("LOAD_CONST", hook), made("SWAP", 2), instruction
    elif name == "MATCH_CLASS":  # whose subject, a copy, lies under the class and the names of its attributes
        done += made("SWAP", 3), made("LOAD_CONST", hook), made("SWAP", 2), made("BINARY_OP", BinaryOp.REMAINDER)
        done += made("SWAP", 3), instruction
    elif (depth := _callee_depth(instruction)) and not _decorates(instruction, done):
        swap = [made("SWAP", depth)] if depth > 1 else []
        at = len(done)
        while getattr(done[at - 1], "name", "") in ("PRECALL", "KW_NAMES"):  # nothing may part these from their call
            at -= 1
        done[at:at] = (
            *swap,
            made("LOAD_CONST", hook),
            made("SWAP", 2),
            made("BINARY_OP", BinaryOp.MATRIX_MULTIPLY),
            *swap,
        )
        done.append(instruction)
    else:
        done.append(instruction)


def _callee_depth(instruction: Any) -> int:
    """How far down the stack a call's callee lies, from 1. It is 0 for any other instruction."""
    if instruction.name == "CALL_FUNCTION_EX":
        has_keywords = sys.version_info >= (3, 14) or instruction.arg & 1
        return 2 + has_keywords + _NULL_ABOVE
    if instruction.name in ("CALL", "CALL_KW"):
        return int(instruction.arg + 1 + (instruction.name == "CALL_KW") + _NULL_ABOVE)
    return 0


def _decorates(call: Any, done: list[Any]) -> bool:
    """Whether it applies a decorator, whose argument lies where a callee would. It stands above what it follows."""
    before = next(item for item in reversed(done) if isinstance(item, Instr) and item.name != "PRECALL")
    return bool(call.location and before.lineno and (call.location.end_lineno or before.lineno) < before.lineno)
