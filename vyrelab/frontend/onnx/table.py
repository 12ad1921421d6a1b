"""The table of operators that are written in NumPy, and so run on the device."""

import inspect
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from vyrelab.frontend.onnx.graphs import ModelStep

F = TypeVar("F", bound=Callable[..., Any])


class Translation(NamedTuple):
    """What an ONNX operator means, in NumPy.

    `compute` takes a node's inputs and then its attributes by name, so one that became an input needs no case.

    Inputs after the first `arrays` decide shapes, and come as Python's numbers. For a form that it does not cover,
    it gives NotImplemented, or too few outputs. If it yields its outputs, only those that are wanted are computed.
    """

    compute: Callable[..., Any]
    signature: inspect.Signature
    arrays: int
    since: int


TRANSLATIONS: dict[str, list[Translation]] = {}


def operator(name: str, arrays: int = sys.maxsize, since: int = 1) -> Callable[[F], F]:
    """Register what an operator means from the opset `since` on."""

    def register(compute: F) -> F:
        TRANSLATIONS.setdefault(name, []).append(Translation(compute, inspect.signature(compute), arrays, since))
        return compute

    return register


def operator_for(step: ModelStep) -> Translation | None:
    """The table's entry for a step, unless the step has an input or an attribute that the entry does not know."""
    entries = () if step.node.domain else TRANSLATIONS.get(step.node.op_type, ())
    found = max((each for each in entries if each.since <= step.version), key=lambda each: each.since, default=None)
    try:
        return found if found and found.signature.bind(*step.node.input, **step.attributes) else None
    except TypeError:
        return None
