"""Dataclasses to and from JSON values, driven by their fields' annotations."""

import base64
import math
import reprlib
from collections import namedtuple
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from vyrelab.errors import InputError, UnsupportedError, VyrelabError
from vyrelab.ir import syntax as ir
from vyrelab.ir.check_types import MAX_DEPTH, MAX_PARTS, too_deep, too_many_parts
from vyrelab.ir.operators import FLOAT
from vyrelab.ir.paths import Location, path_text
from vyrelab.ir.text import kind_text
from vyrelab.ir.trees import Ref
from vyrelab.ir.types import BOOL, DType
from vyrelab.ir.walk import kind_of

_BASES: tuple[Any, ...] = (ir.Expr, ir.Stmt)
_KINDS = {base: {kind_of(cls): cls for cls in base.__subclasses__()} for base in _BASES}
_KEYS = {"source": "at", "origin": "source"}
_ALWAYS_WRITTEN = {"otherwise"}
_NOT_FINITE = ("nan", "inf", "-inf")
_NOUNS = {str: "a string", int: "an integer", bool: "true or false", list: "a list", dict: "an object"}
_LARGEST_INTEGER = 2**63 - 1
_ARRAY_TYPES = (BOOL, *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)))
_ARRAY_TYPES += ("float16", "float32", "float64")


@cache
def _fields(cls: Any) -> dict[str, tuple[str, Any, Any]]:
    """The name, annotation and default of each field, by JSON key. A statement's line comes last."""
    hints = get_type_hints(cls)
    ordered = sorted(fields(cls), key=lambda field: field.name == "source")
    return {_KEYS.get(f.name, f.name): (f.name, hints[f.name], f.default) for f in ordered}


@cache
def _inspected(annotation: Any) -> tuple[bool, Any, tuple[Any, ...]]:
    return is_dataclass(annotation), get_origin(annotation), get_args(annotation)


def encode(item: Any) -> Any:
    if isinstance(item, DType):
        return str(item)
    if item is None or isinstance(item, str | int):
        return item
    if isinstance(item, float):
        return item if math.isfinite(item) else repr(float(item))
    if isinstance(item, tuple):
        return list(map(encode, item))
    if isinstance(item, np.generic):
        return encode(item.item())
    if isinstance(item, np.ndarray):
        raw = item.astype(item.dtype.newbyteorder("<"), copy=False).tobytes()
        return {"dtype": item.dtype.name, "shape": list(item.shape), "base64": base64.b64encode(raw).decode()}
    data = {"kind": kind_text(item)} if isinstance(item, _BASES) else {}
    for key, (name, _, default) in _fields(item.__class__).items():
        value = getattr(item, name)
        if key in _ALWAYS_WRITTEN or type(value) is not type(default) or value != default:
            data[key] = encode(value)
    return data


def encode_tree(tree: Any) -> Any:
    """What a traced function returned. Each container is an object with one key, so that its type survives."""
    match tree:
        case Ref(name):
            return {"ref": name}
        case np.generic() | np.ndarray() if tree.dtype.name in _ARRAY_TYPES:
            return {"array" if isinstance(tree, np.ndarray) else "scalar": encode(np.asarray(tree))}
        case None | str() | int():
            return tree
        case float():
            return {"float": encode(tree)}
        case dict():
            return {"dict": [[encode_tree(key), encode_tree(item)] for key, item in tree.items()]}
        case tuple() if hasattr(tree, "_fields"):
            return {"named_tuple": [type(tree).__name__, list(tree._fields), list(map(encode_tree, tree))]}
        case tuple() | list():
            return {"tuple" if isinstance(tree, tuple) else "list": list(map(encode_tree, tree))}
    cause = f"The traced function returned a {type(tree).__name__}, which cannot be saved."
    raise UnsupportedError(cause, "Return only arrays, numbers, strings and None, in tuples, lists and dicts.")


def malformed(path: Location, problem: str, fix: str = "Correct it, or save the file again.") -> VyrelabError:
    return InputError(f"At {path_text(path) or 'the top level'}: {problem}.", fix)


def expect(data: Any, kind: type, path: Location) -> Any:
    if not isinstance(data, list | tuple if kind is list else kind) or (kind is int and isinstance(data, bool)):
        raise malformed(path, f"expected {_NOUNS[kind]}, got {shown(data)}")
    if isinstance(data, int) and abs(data) > _LARGEST_INTEGER:
        raise malformed(path, "the integer has more than 63 bits")
    return data


def expect_keys(data: Any, required: list[str], allowed: Mapping[str, Any] | list[str], path: Location) -> None:
    for key in expect(data, dict, path):
        if key not in allowed:
            raise malformed(path, f"the field {shown(key)} is unknown", f"Use only these: {', '.join(allowed)}.")
    for key in required:
        if key not in data:
            raise malformed(path, f"the field {key!r} is missing")


def shown(data: Any) -> str:
    return "a huge integer" if isinstance(data, int) and abs(data) >> 128 else reprlib.repr(data)


class Decoder:
    """Reads one program, or one other member of a graph, and stops as soon as it is past a limit."""

    def __init__(self) -> None:
        self.parts = 0

    def decode(self, annotation: Any, data: Any, path: Location, depth: int = 0) -> Any:
        """What `data` holds, as the type `annotation`."""
        if annotation in _NOUNS:
            return expect(data, annotation, path)
        if annotation is DType:  # the checks say which names are types
            return expect(data, str, path)
        if annotation is Any:
            return _scalar(data, path)
        is_record, origin, arguments = _inspected(annotation)
        if is_record:
            return self.record(annotation, data, path, depth)
        if origin in (Union, UnionType):  # always X | None
            return None if data is None else self.decode(arguments[0], data, path, depth)
        if origin is tuple:
            return self.items(arguments, expect(data, list, path), path, depth)
        if origin is Literal:
            return _choice(data, arguments, path)
        if origin is Mapping:
            pairs = expect(data, dict, path).items()
            return {expect(key, str, path): expect(item, str, (*path, key)) for key, item in pairs}
        return _array(data, path)

    def items(self, annotations: tuple[Any, ...], data: list[Any], path: Location, depth: int) -> tuple[Any, ...]:
        if annotations[-1] is ...:
            if len(data) > MAX_PARTS:
                raise too_many_parts(f"The JSON at {path_text(path)}")
            annotations = annotations[:1] * len(data)
        if len(data) != len(annotations):
            raise malformed(path, f"expected {len(annotations)} items, got {len(data)}")
        items = []
        for k, item in enumerate(data):  # a comprehension would cost a frame at every level
            items.append(self.decode(annotations[k], item, (*path, k), depth))
        return tuple(items)

    def enter(self, path: Location, depth: int) -> None:
        self.parts += 1
        if depth > MAX_DEPTH + 1:
            raise too_deep(f"The JSON at {path_text(path)}")
        if self.parts > 2 * MAX_PARTS:  # a statement's line is an object too
            raise too_many_parts(f"The JSON at {path_text(path[:3])}")

    def record(self, cls: Any, data: Any, path: Location, depth: int) -> Any:
        self.enter(path, depth)
        expect(data, dict, path)
        if cls in _KINDS:
            data = dict(data)
            kind, kinds = data.pop("kind", None), _KINDS[cls]
            if not isinstance(kind, str) or kind not in kinds:
                problem = f"{shown(kind)} is not a kind of {'expression' if cls is ir.Expr else 'statement'}"
                raise malformed((*path, "kind"), problem, f"Use one of: {', '.join(kinds)}.")
            cls = kinds[kind]
        known = _fields(cls)
        expect_keys(data, [key for key, (_, _, default) in known.items() if default is MISSING], known, path)
        values = {}
        for key, item in data.items():
            name, annotation, _ = known[key]
            values[name] = self.decode(annotation, item, (*path, key), depth + 1)
        if cls is ir.Lit and values["dtype"] in FLOAT:
            values["value"] = _float(values["value"], (*path, "value"))
        return cls(**values)

    def tree(self, data: Any, path: Location, depth: int = 0) -> Any:
        """The inverse of `encode_tree`."""
        self.enter(path, depth)
        if data is None or isinstance(data, str | int):
            return data
        if len(expect(data, dict, path)) == 1:
            ((tag, content),) = data.items()
            path = (*path, tag)
            match tag, content:
                case "ref", str():
                    return Ref(content)
                case "float", _:
                    return _float(content, path)
                case "array" | "scalar", _:
                    return _array(content, path)[() if tag == "scalar" else ...]
                case "tuple" | "list", list():
                    items = [self.tree(item, (*path, k), depth + 1) for k, item in enumerate(content)]
                    return tuple(items) if tag == "tuple" else items
                case "dict", list():
                    pairs = [self.tree({"tuple": pair}, (*path, k), depth + 1) for k, pair in enumerate(content)]
                    return _built(lambda: dict(pairs), path)
                case "named_tuple", [str(name), list(names), items]:
                    items = self.tree({"tuple": items}, path, depth + 1)
                    return _built(lambda: namedtuple(name, names)(*items), path)  # it refuses all but identifiers
        raise malformed(path, f"{shown(data)} is not part of a result")


def _choice(data: Any, choices: tuple[str, ...], path: Location) -> str:
    if expect(data, str, path) not in choices:
        raise malformed(path, f"{shown(data)} is not allowed", f"Use one of: {', '.join(choices)}.")
    return str(data)


def _scalar(data: Any, path: Location) -> Any:
    if not isinstance(data, str | int | float) or (isinstance(data, int) and abs(data) >> 128):
        raise malformed(path, f"expected a literal's value, got {shown(data)}")
    return data


def _float(data: Any, path: Location) -> float:
    if isinstance(_scalar(data, path), bool) or (isinstance(data, str) and data not in _NOT_FINITE):
        raise malformed(path, f"expected a number, got {shown(data)}", 'Write a number, "nan", "inf" or "-inf".')
    return float(data)


def _array(data: Any, path: Location) -> Any:
    keys = ["dtype", "shape", "base64"]
    expect_keys(data, keys, keys, path)
    dtype = np.dtype(_choice(data["dtype"], _ARRAY_TYPES, (*path, "dtype")))
    stored = np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("<")
    shape = Decoder().decode(tuple[int, ...], data["shape"], (*path, "shape"))
    if min(shape, default=0) < 0:
        raise malformed((*path, "shape"), "an extent is negative")
    raw = _built(lambda: base64.b64decode(data["base64"], validate=True), path)
    return _built(lambda: np.frombuffer(raw, stored).astype(dtype).reshape(shape), path)


def _built(build: Callable[[], Any], path: Location) -> Any:
    try:
        return build()
    except (TypeError, ValueError) as error:
        raise malformed(path, str(error)) from None
