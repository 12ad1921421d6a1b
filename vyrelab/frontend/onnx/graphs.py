"""A model's graphs as steps on NumPy's arrays, checked and ready to run."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import onnx
from numpy.typing import NDArray

from vyrelab.frontend.numpy.recorder import is_frozen
from vyrelab.frontend.onnx.loading import damaged, domain_of, nested, subgraphs_of
from vyrelab.ir.syntax import Source
from vyrelab.wording import visible

Proto = TypeVar("Proto", onnx.NodeProto, onnx.FunctionProto, onnx.TypeProto)
_RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"}


@dataclass(eq=False)
class ModelStep:
    """A node. It `reads` its inputs and then what its subgraphs capture. An input that is left out is named ""."""

    node: onnx.NodeProto
    opsets: Mapping[str, int]
    source: Source
    attributes: dict[str, Any]
    reads: tuple[str, ...]
    meaning: Hashable  # equal for steps that give equal results from equal inputs; None if it is random
    last_reads: set[str] = field(default_factory=set)

    @property
    def version(self) -> int:
        return self.opsets[self.node.domain]


@dataclass(eq=False)
class Graph:
    """The steps that `outputs` need, in order."""

    inputs: list[str]
    constants: dict[str, NDArray[Any]]
    steps: list[ModelStep]
    outputs: list[str]


def is_random(node: onnx.NodeProto) -> bool:
    return node.op_type in _RANDOM or (node.op_type == "Dropout" and len(node.input) > 2)


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """One of our own arrays, made read-only so that it is known by its identity."""
    if not is_frozen(array):
        array = array if array.flags.owndata else array.copy()
        array.flags.writeable = False
    return array


def detached(proto: Proto) -> Proto:
    """A copy, as any part of a message keeps all of it in memory."""
    copy = type(proto)()
    copy.CopyFrom(proto)
    return copy


def parsed(graph: onnx.GraphProto, opsets: Mapping[str, int], origin: str | Source, given: Iterable[str]) -> Graph:
    """A graph that is `given` these names. `origin` is its file, or the node that it lies within."""
    constants = {tensor.name: _array(tensor) for tensor in graph.initializer}
    constants |= {sparse.values.name: _array(sparse) for sparse in graph.sparse_initializer}
    defined, steps, outputs = {"", *given, *constants}, [], [each.name for each in graph.output]
    for position, node in enumerate(graph.node, 1):
        source = Source(origin, position, _label(node)) if isinstance(origin, str) else origin
        if missing := [name for name in _reads(node) if name not in defined]:
            raise damaged(f"{source} reads {missing[0]!r}, which nothing before it gives.")
        defined.update(node.output)
        if node.op_type == "Constant" and node.output and [each.name for each in node.attribute] == ["value"]:
            constants[node.output[0]] = _array(node.attribute[0].t)
        else:
            steps.append(_step(node, opsets, source, defined))
    if missing := [name for name in outputs if name not in defined]:
        raise damaged(f"nothing gives its output {missing[0]!r}.")
    steps, needed = _needed(steps, outputs)
    inputs = [each.name for each in graph.input if each.name not in constants]
    return Graph(inputs, {name: array for name, array in constants.items() if name in needed}, steps, outputs)


def _needed(steps: Sequence[ModelStep], outputs: Iterable[str]) -> tuple[list[ModelStep], set[str]]:
    """The steps that lead to the outputs, each told what it is the last to read, and all that they read."""
    kept, names = [], set(outputs)
    for step in reversed(steps):
        if names.intersection(step.node.output):
            step.last_reads = set(step.reads) - names - {""}
            names |= step.last_reads
            kept.append(step)
    return kept[::-1], names


def _label(node: onnx.NodeProto) -> str:
    """Its name, its operator, and the layer that an exporter has noted."""
    layers = [_layer(each.value) for each in node.metadata_props if each.key == "namespace"]
    return visible(f"{node.name or ', '.join(node.output)} ({node.op_type}){''.join(layers)}")


def _layer(namespace: str) -> str:
    """torch writes "path: class" for each module round a node, and then for its call. The innermost module says all."""
    scopes = [scope.partition(": ")[0] for scope in namespace.split("/") if ": " in scope]
    modules = scopes[:-1] if scopes else [namespace]
    layer = modules[-1] if modules else ""
    return f" in {layer}" if layer else ""


def _reads(node: onnx.NodeProto) -> tuple[str, ...]:
    captured: dict[str, None] = {}
    for graph in subgraphs_of(node):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [*(name for inner in graph.node for name in _reads(inner)), *(each.name for each in graph.output)]
        captured |= dict.fromkeys(name for name in read if name not in own)
    return *node.input, *captured


def _step(node: onnx.NodeProto, opsets: Mapping[str, int], source: Source, defined: Iterable[str]) -> ModelStep:
    node = detached(node)
    node.domain = domain_of(node)
    if node.domain not in opsets:
        raise damaged(f"it names no opset for {source}.")
    if not subgraphs_of(node):  # whose nodes the checker would take out of their scope
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = onnx.IR_VERSION, dict(opsets)
        try:
            onnx.checker.check_node(node, context)
        except onnx.checker.ValidationError as error:
            if "is deprecated" not in str(error):
                raise damaged(f"{source}: {str(error).splitlines()[0]}") from None
    attributes = {each.name: _attribute(each, opsets, source, defined) for each in node.attribute}
    if node.op_type == "Split":
        attributes.setdefault("num_outputs", len(node.output))
    settings = frozenset(each.SerializeToString() for each in node.attribute)
    meaning = node.domain, node.op_type, node.overload, opsets[node.domain], settings, tuple(map(bool, node.output))
    return ModelStep(
        node, opsets, source, attributes, _reads(node), None if any(map(is_random, nested([node]))) else meaning
    )


def _attribute(attribute: onnx.AttributeProto, opsets: Mapping[str, int], source: Source, outer: Iterable[str]) -> Any:
    match value := onnx.helper.get_attribute_value(attribute):
        case bytes():
            return value.decode(errors="replace")
        case onnx.TensorProto():
            return _array(value)
        case onnx.GraphProto():
            return parsed(value, opsets, source, [*outer, *(each.name for each in value.input)])
    return value


def _array(tensor: onnx.TensorProto | onnx.SparseTensorProto) -> NDArray[Any]:
    if isinstance(tensor, onnx.SparseTensorProto):
        values, places = _array(tensor.values), _array(tensor.indices)
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        dense.flat[places if places.ndim == 1 else np.ravel_multi_index(tuple(places.T), dense.shape)] = values
        return frozen(dense)
    try:
        return frozen(onnx.numpy_helper.to_array(tensor))
    except (ValueError, TypeError, KeyError, OSError, onnx.checker.ValidationError) as error:
        raise damaged(f"the tensor {tensor.name!r} cannot be read ({error}).") from None
