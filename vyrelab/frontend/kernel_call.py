"""Calling a @kernel. In a trace it becomes a node, which writes into its output arguments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from vyrelab.errors import InputError, UnsupportedError, VyrelabError
from vyrelab.frontend.formula import as_value, is_number, lifted, literal, recorder_of
from vyrelab.frontend.numpy_calls.creation import is_zeros
from vyrelab.frontend.recorder import refusal
from vyrelab.frontend.traced_array import Storage, TracedArray
from vyrelab.ir.graph import Kernel
from vyrelab.ir.types import NUMPY_TYPES

if TYPE_CHECKING:
    from vyrelab.frontend.kernel import Counts, KernelFunction


def call_kernel(function: KernelFunction, arguments: Sequence[Any], grid: Counts | None) -> None:
    if not any(isinstance(argument, TracedArray) for argument in arguments):
        raise refusal(
            UnsupportedError,
            f"Kernel {function.name} was called outside a traced function.",
            f"Call it as vl.jit({function.name})(...), or from a function that you pass to vl.jit or vl.trace.",
        )
    recorder, arrays = recorder_of(*arguments), []
    for position, argument in enumerate(arguments):
        if is_number(argument) and position < len(function._parameters):
            dtype = function._parameters[position].dtype
            if dtype == "f32" or not isinstance(
                argument, float
            ):  # a scalar is data, so that any value shares the shader
                argument = NUMPY_TYPES[dtype].type(literal(argument, dtype).value)
        arrays.append(lifted(argument, recorder))
    try:
        binding = function._bind([(array.type, array.shape) for array in arrays], grid)
    except VyrelabError as error:
        raise refusal(type(error), error.cause, error.fix) from None

    inputs, program = {}, binding.kernel.program
    written: dict[str, TracedArray] = {}
    for parameter, array in zip(binding.parameters, arrays, strict=True):
        if parameter.access != "read":
            if not array.writeable:
                cause = f"Kernel {function.name} cannot write {parameter.name} into a plain or read-only array."
                raise refusal(InputError, cause, "Pass np.zeros_like(x), or np.zeros(shape, like=x).")
            for other, earlier in written.items():
                if earlier.storage is array.storage and array.size and earlier.size and _meet(earlier, array):
                    cause = f"Kernel {function.name} would write {other} and {parameter.name} into the same memory."
                    raise refusal(InputError, cause, "Pass a separate array for each.")
            written[parameter.name] = array
        if parameter.access == "read" or not is_zeros(array):  # an output starts as zeros by itself
            inputs[parameter.name] = as_value(array)
    # What the kernel leaves unwritten keeps its old value, which makes that buffer an update in place.
    buffers = tuple(
        replace(buffer, access="read_write") if buffer.name in inputs.keys() & written.keys() else buffer
        for buffer in program.buffers
    )
    kernel = Kernel(replace(program, buffers=buffers), binding.kernel.grid)
    outputs = recorder.record(function.name, kernel, inputs, {name: (a.type, a.shape) for name, a in written.items()})
    for name, array in written.items():
        array[...] = TracedArray.whole(recorder, Storage.holding(outputs[name], array.shape))


def _meet(a: TracedArray, b: TracedArray) -> bool:
    first, second = a.index_over(a.shape), b.index_over(b.shape)
    return first.low <= second.high and second.low <= first.high
