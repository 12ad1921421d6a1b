"""Calling a @kernel. In a trace it becomes a node, which writes into its output arguments."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vyrelab.errors import InputError, UnsupportedError, VyrelabError
from vyrelab.frontend.kernel.statements import Parameter
from vyrelab.frontend.numpy.creation import is_zeros
from vyrelab.frontend.numpy.dispatch import stand_ins
from vyrelab.frontend.numpy.formula import as_value, checked, is_number, lifted, literal, recorder_of
from vyrelab.frontend.numpy.host import move_to_device
from vyrelab.frontend.numpy.recorder import refusal
from vyrelab.frontend.numpy.traced_array import TracedArray
from vyrelab.ir.program import Kernel
from vyrelab.ir.promotion import basic_type, narrowed

Bind = Callable[[list[TracedArray]], Kernel]


def call_kernel(name: str, parameters: Sequence[Parameter], arguments: Sequence[Any], bind: Bind) -> None:
    """Record a call of the kernel that `bind` compiles for the arguments. Each parameter names its buffer."""
    if not stand_ins(arguments):
        fix = f"Call it as vl.jit({name})(...), or from a function that you pass to vl.jit or vl.trace."
        raise refusal(UnsupportedError, f"Kernel {name} was called outside a traced function.", fix)
    recorder, given = recorder_of(*arguments), []
    for position, argument in enumerate(arguments):
        if is_number(argument) and position < len(parameters):
            dtype = parameters[position].dtype
            # A scalar is data, so that any value shares the shader.
            if dtype.is_float or not isinstance(argument, float):
                argument = dtype.numpy.type(literal(argument, dtype).value)
        is_output = position < len(parameters) and parameters[position].access != "read"
        if is_output and isinstance(argument, TracedArray) and argument.is_known:
            move_to_device(argument)
        given.append(lifted(argument, recorder))
    arrays = list(map(_as_basic, given))
    try:
        program, grid = bind(arrays)
    except VyrelabError as error:
        raise refusal(type(error), error.cause, error.fix) from None

    inputs = {}
    written: dict[str, TracedArray] = {}
    for parameter, array, basic in zip(parameters, given, arrays, strict=True):
        if parameter.access != "read":
            if not array.writeable:
                cause = f"Kernel {name} cannot write {parameter.name} into a plain or read-only array."
                raise refusal(
                    InputError, cause, "Pass an array that the function makes, or an argument of the function."
                )
            for other, earlier in written.items():
                if earlier.storage is array.storage and array.size and earlier.size and _meet(earlier, array):
                    cause = f"Kernel {name} would write {other} and {parameter.name} into the same memory."
                    raise refusal(InputError, cause, "Pass a separate array for each.")
            written[parameter.name] = array
        if parameter.access == "read" or not is_zeros(array):  # an output starts as zeros by itself
            inputs[parameter.name] = as_value(basic)
    # What the kernel leaves unwritten keeps its old value, which makes that buffer an update in place.
    updated = inputs.keys() & written.keys()
    buffers = tuple(replace(b, access="read_write") if b.name in updated else b for b in program.buffers)
    kernel = Kernel(replace(program, buffers=buffers), grid)
    outputs = recorder.record(
        name, kernel, inputs, {buffer: (basic_type(a.dtype), a.shape) for buffer, a in written.items()}
    )
    for buffer, array in written.items():
        array[...] = TracedArray.holding(recorder, outputs[buffer])


def _as_basic(array: TracedArray) -> TracedArray:
    """An array as the type of its kind that hand-written kernels have. Its integers must fit."""
    basic = basic_type(array.dtype)
    if array.itemsize > basic.size and not basic.is_float and not is_zeros(array):
        if (draft := array.storage.draft).constant:
            narrowed(draft.host, basic, "a captured array")
        fits: Any = np.greater_equal(array, basic.bounds[0]) & np.less_equal(array, basic.bounds[1])
        cause = f"An argument of a hand-written kernel has a value that does not fit in {basic.numpy}."
        array = checked(array, fits, cause, "Shift or scale the values.")
    return array.astype(basic.numpy, copy=False)


def _meet(a: TracedArray, b: TracedArray) -> bool:
    first, second = a.index_over(a.shape), b.index_over(b.shape)
    return first.low <= second.high and second.low <= first.high
