"""Calling a @kernel. In a trace it becomes a node, which writes into its output arguments."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from vyrelab.errors import InputError, UnsupportedError, VyrelabError
from vyrelab.frontend.kernel.statements import Parameter
from vyrelab.frontend.numpy.creation import is_zeros
from vyrelab.frontend.numpy.formula import as_value, is_number, lifted, literal, recorder_of
from vyrelab.frontend.numpy.recorder import refusal
from vyrelab.frontend.numpy.traced_array import Storage, TracedArray
from vyrelab.ir.program import Kernel

Bind = Callable[[list[TracedArray]], Kernel]


def call_kernel(name: str, parameters: Sequence[Parameter], arguments: Sequence[Any], bind: Bind) -> None:
    """Record a call of the kernel that `bind` compiles for the arguments. Each parameter names its buffer."""
    if not any(isinstance(argument, TracedArray) for argument in arguments):
        fix = f"Call it as vl.jit({name})(...), or from a function that you pass to vl.jit or vl.trace."
        raise refusal(UnsupportedError, f"Kernel {name} was called outside a traced function.", fix)
    recorder, arrays = recorder_of(*arguments), []
    for position, argument in enumerate(arguments):
        if is_number(argument) and position < len(parameters):
            dtype = parameters[position].dtype
            # A scalar is data, so that any value shares the shader.
            if dtype.is_float or not isinstance(argument, float):
                argument = dtype.numpy.type(literal(argument, dtype).value)
        arrays.append(lifted(argument, recorder))
    try:
        program, grid = bind(arrays)
    except VyrelabError as error:
        raise refusal(type(error), error.cause, error.fix) from None

    inputs = {}
    written: dict[str, TracedArray] = {}
    for parameter, array in zip(parameters, arrays, strict=True):
        if parameter.access != "read":
            if not array.writeable:
                cause = f"Kernel {name} cannot write {parameter.name} into a plain or read-only array."
                raise refusal(InputError, cause, "Pass np.zeros_like(x), or np.zeros(shape, like=x).")
            for other, earlier in written.items():
                if earlier.storage is array.storage and array.size and earlier.size and _meet(earlier, array):
                    cause = f"Kernel {name} would write {other} and {parameter.name} into the same memory."
                    raise refusal(InputError, cause, "Pass a separate array for each.")
            written[parameter.name] = array
        if parameter.access == "read" or not is_zeros(array):  # an output starts as zeros by itself
            inputs[parameter.name] = as_value(array)
    # What the kernel leaves unwritten keeps its old value, which makes that buffer an update in place.
    updated = inputs.keys() & written.keys()
    buffers = tuple(replace(b, access="read_write") if b.name in updated else b for b in program.buffers)
    kernel = Kernel(replace(program, buffers=buffers), grid)
    outputs = recorder.record(name, kernel, inputs, {buffer: (a.type, a.shape) for buffer, a in written.items()})
    for buffer, array in written.items():
        array[...] = TracedArray.whole(recorder, Storage.holding(outputs[buffer], array.shape))


def _meet(a: TracedArray, b: TracedArray) -> bool:
    first, second = a.index_over(a.shape), b.index_over(b.shape)
    return first.low <= second.high and second.low <= first.high
