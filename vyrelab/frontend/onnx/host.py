"""Steps that onnx's reference implementation computes, and values that the host needs."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from vyrelab.errors import UnsupportedError
from vyrelab.frontend.numpy.dispatch import stand_ins, substituted
from vyrelab.frontend.numpy.host import elements, from_data
from vyrelab.frontend.numpy.recorder import Recorder, refusal
from vyrelab.frontend.onnx.bodies import type_proto
from vyrelab.frontend.onnx.graphs import ModelStep, detached
from vyrelab.ir.types import BY_NUMPY_TYPE
from vyrelab.wording import visible

_USE_OTHERS = "Export the model with the operators and types in docs/onnx.md."
_MAKE_CONSTANT = "Export the model with that input as a constant, or compute it from shapes alone."


def has_kernels(value: Any) -> bool:
    """Whether it is an array of a type that a device computes with."""
    return getattr(value, "dtype", None) in BY_NUMPY_TYPE


def known(step: ModelStep, value: Any) -> Any:
    """An input that decides a shape or a branch, as Python's numbers. A traced one takes a break."""
    if not stand_ins([value]):
        return None if value is None else value.tolist()
    error = refusal(UnsupportedError, f"{step.node.op_type} needs a value that depends on data.", _MAKE_CONSTANT)
    with value.recorder.value_needed(step.node.op_type, error):
        return elements(value).tolist()


def by_reference(step: ModelStep, values: Sequence[Any], functions: Iterable[onnx.FunctionProto]) -> list[Any]:
    """The step's named outputs. If it reads a traced array, this is a host call."""
    if not (traced := stand_ins(values)):
        return _evaluated(step, values, functions)
    recorder = traced[0].recorder
    error = refusal(UnsupportedError, f"This {step.node.op_type} has no kernel.", _USE_OTHERS)
    with recorder.host_call(step.node.op_type, error):
        plain = [substituted(value, lambda array: np.array(elements(array))) for value in values]
        return [_received(result, recorder) for result in _evaluated(step, plain, functions)]


def _evaluated(step: ModelStep, values: Sequence[Any], functions: Iterable[onnx.FunctionProto]) -> list[Any]:
    feeds = {name: value for name, value in zip(step.reads, values, strict=True) if name}
    node = detached(step.node)
    for position, (name, value) in enumerate(zip(step.node.input, values, strict=False)):
        if name and value is None and not node.op_type.startswith("Optional"):  # left out by a function's caller
            node.input[position] = ""
    if node.op_type == "RoiAlign" and step.version < 16:  # the reference gives it the default of later opsets
        node.attribute.append(onnx.helper.make_attribute("coordinate_transformation_mode", "output_half_pixel"))
    inputs = [onnx.ValueInfoProto(name=name, type=type_proto(value)) for name, value in feeds.items()]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    graph = onnx.GraphProto(node=[node], input=inputs, output=outputs)
    try:
        results = ReferenceEvaluator(graph, dict(step.opsets), list(functions)).run(None, feeds)
    except (NotImplementedError, ImportError) as error:
        cause = f"onnx's reference implementation cannot run this {node.op_type}: {visible(error)}\n  {step.source}"
        raise UnsupportedError(cause, _USE_OTHERS) from error
    return [np.asarray(each) if isinstance(each, np.generic) else each for each in results]


def _received(result: Any, recorder: Recorder) -> Any:
    if isinstance(result, list):
        return [_received(each, recorder) for each in result]
    return from_data(result, recorder) if has_kernels(result) else result
