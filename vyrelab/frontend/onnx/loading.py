"""Reading a model, and refusing one that is damaged or cannot run."""

import graphlib
from collections.abc import Iterable, Iterator
from typing import Any

import onnx
from onnx.external_data_helper import load_external_data_for_model, uses_external_data

from vyrelab.errors import FileAccessError, InputError, InputTypeError, UnsupportedError, VyrelabError
from vyrelab.files import PathLike, as_path, open_for_reading
from vyrelab.wording import listed, visible


def damaged(cause: object) -> VyrelabError:
    return InputError(f"The ONNX model is damaged: {visible(cause)}", "Export or download it again.")


def domain_of(proto: Any) -> str:
    """The standard operators' domain has two spellings."""
    return "" if proto.domain == "ai.onnx" else proto.domain


def opsets_of(proto: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {domain_of(each): each.version for each in proto.opset_import}


def subgraphs_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """These nodes, and those in their branches and loops."""
    for node in nodes:
        yield node
        for graph in subgraphs_of(node):
            yield from nested(graph.node)


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    return nested(node for each in (model.graph, *model.functions) for node in each.node)


def loaded(path_or_model: PathLike | onnx.ModelProto) -> tuple[onnx.ModelProto, str]:
    """A model with all its data, and the name of its file."""
    if isinstance(path_or_model, onnx.ModelProto):
        model, file = path_or_model, path_or_model.graph.name or "model"
        if any(map(uses_external_data, model.graph.initializer)):
            raise InputError("The model's external data has not been loaded.", "Pass the path of the model's file.")
    elif isinstance(path_or_model, str) or hasattr(path_or_model, "__fspath__"):
        model, file = _read(path_or_model), as_path(path_or_model).name
    else:
        cause = f"Expected a path or an onnx.ModelProto, got {type(path_or_model).__name__}."
        raise InputTypeError(cause, "Export the model to an .onnx file, and pass its path.")
    if not model.graph.output or not model.opset_import:
        raise damaged("it has no outputs, or names no opset.")
    _check_operators(model)
    return model, visible(file, 80)


def _read(path: PathLike) -> onnx.ModelProto:
    with open_for_reading(path) as stream:
        data = stream.read()
    try:
        model = onnx.load_model_from_string(data)
    except Exception as error:  # whose type depends on the implementation of protobuf
        raise damaged(f"{str(path)!r} is cut short, or is of another format ({error}).") from None
    if not _is_text_sound(model):
        raise damaged(f"{str(path)!r} has a name that is not UTF-8.")
    try:
        load_external_data_for_model(model, str(as_path(path).parent))
    except (OSError, ValueError, RuntimeError, onnx.checker.ValidationError) as error:
        cause = f"Cannot read the external data of {str(path)!r}: {visible(error)}"
        raise FileAccessError(cause, "Keep the whole data files, not links to them, in the model's folder.") from None
    return model


def _is_text_sound(message: Any) -> bool:
    """protobuf gives bytes for text that it cannot decode."""
    for field, value in message.ListFields():
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE):
            items = [value] if isinstance(value, str | bytes) or hasattr(value, "ListFields") else value
            if not all(_is_text_sound(each) if field.message_type else isinstance(each, str) for each in items):
                return False
    return True


def _check_operators(model: onnx.ModelProto) -> None:
    opsets, newest = opsets_of(model), onnx.defs.onnx_opset_version()
    if opsets.get("", 0) > newest:
        cause = f"The model has opset {opsets['']}, and onnx {onnx.__version__} knows only those up to {newest}."
        raise UnsupportedError(cause, "Run `pip install --upgrade onnx`, or export it with an older opset.")
    calls = {(domain_of(f), f.name, f.overload): set(map(function_key, nested(f.node))) for f in model.functions}
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError:
        raise damaged("one of its functions calls itself.") from None
    used = {function_key(node) for node in all_nodes(model)}.difference(calls)
    if unknown := sorted(f"{domain}.{op}".lstrip(".") for domain, op, _ in used if not onnx.defs.has(op, domain)):
        cause = f"The model has operators that are not ONNX's own: {listed(unknown, len(unknown))}."
        raise UnsupportedError(cause, "Export it with standard operators only, before any runtime has optimised it.")


def function_key(node: onnx.NodeProto) -> tuple[str, str, str]:
    """What a node calls, be it an operator or one of the model's functions."""
    return domain_of(node), node.op_type, node.overload
