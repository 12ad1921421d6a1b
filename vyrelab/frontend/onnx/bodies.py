"""What a composite node stands for: a function of the model's, or onnx's own body for the operator."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx

from vyrelab.frontend.onnx.graphs import Graph, ModelStep, parsed
from vyrelab.frontend.onnx.loading import nested, opsets_of

FunctionBody = tuple[list[str], Graph]  # the names of its parameters, and what it computes


def type_proto(array: Any) -> onnx.TypeProto:
    if not hasattr(array, "dtype"):
        return onnx.TypeProto()
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def function_body(
    step: ModelStep, function: onnx.FunctionProto, defaults: Iterable[onnx.AttributeProto] = ()
) -> FunctionBody:
    """A function, with the attributes of the step that calls it."""
    given = {each.name: each for each in (*defaults, *function.attribute_proto, *step.node.attribute)}
    wanted = (own for own, name in zip(function.output, step.node.output, strict=False) if name)
    graph = onnx.GraphProto(node=function.node, output=[onnx.ValueInfoProto(name=name) for name in wanted])
    for node in nested(graph.node):
        _bind(node, given)
    opsets = {**step.opsets, **opsets_of(function)}
    return list(function.input), parsed(graph, opsets, step.source, function.input)


def operator_body(step: ModelStep, inputs: Sequence[Any]) -> FunctionBody | None:
    """onnx's definition of an operator by simpler ones, if it has one for such inputs."""
    if (schema := _schema_with_body(step)) is None:
        return None
    if schema.has_function:
        text = schema.get_function_with_opset_version(_nearest(schema.function_opset_versions, step.version))
    else:
        version = _nearest(schema.context_dependent_function_opset_versions, step.version)
        types = [type_proto(each).SerializeToString() for each in inputs]
        try:
            text = schema.get_context_dependent_function_with_opset_version(
                version, step.node.SerializeToString(), types
            )
        except (ValueError, RuntimeError):  # it has none for these attributes or types
            return None
    function = onnx.FunctionProto.FromString(text)
    defaults = [each.default_value for each in schema.attributes.values() if each.default_value.name]
    return function_body(step, function, defaults) if function.node else None


def _schema_with_body(step: ModelStep) -> Any:
    """The operator's schema. An old one with no body borrows the newest, if that takes the same arguments."""
    own: Any = onnx.defs.get_schema(step.node.op_type, step.version, step.node.domain)
    newest: Any = onnx.defs.get_schema(step.node.op_type, step.node.domain)
    for schema in own, newest:
        if (schema.has_function or schema.has_context_dependent_function) and _arguments(schema) == _arguments(own):
            return schema
    return None


def _arguments(schema: Any) -> tuple[int, dict[str, Any]]:
    return len(schema.inputs), {name: each.default_value for name, each in schema.attributes.items()}


def _nearest(versions: Sequence[int], wanted: int) -> int:
    return max((each for each in versions if each <= wanted), default=min(versions))


def _bind(node: onnx.NodeProto, given: Mapping[str, onnx.AttributeProto]) -> None:
    """Replace the attributes that refer to the caller's. One that the caller leaves out is left out."""
    for position, attribute in reversed(list(enumerate(node.attribute))):
        name, reference = attribute.name, attribute.ref_attr_name
        if reference in given:
            attribute.CopyFrom(given[reference])
            attribute.name = name
        elif reference:
            del node.attribute[position]
