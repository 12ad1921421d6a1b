"""The nodes of a trace, as they are recorded, and the ProgramGraph that they become."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from vyrelab.errors import LimitError, UnsupportedError, VyrelabError
from vyrelab.frontend.source import caller_source
from vyrelab.ir.array_op import ArrayOp
from vyrelab.ir.dataflow import Node, Value
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.limits import MAX_ELEMENTS, MAX_GRAPH_NODES
from vyrelab.ir.program import Kernel
from vyrelab.ir.syntax import Source
from vyrelab.ir.trees import Ref, leaves, map_leaves
from vyrelab.ir.types import BY_NUMPY_TYPE, DType
from vyrelab.wording import unused_name


@dataclass(eq=False)
class Draft:
    """A value that has yet to get its final name."""

    value: Value
    producer: DraftNode | None = None


@dataclass(eq=False)
class DraftNode:
    """A node that has yet to get its final name."""

    name: str
    action: ArrayOp | Kernel
    inputs: Mapping[str, Draft]
    source: Source | None
    outputs: dict[str, Draft] = field(default_factory=dict)


def refusal(error: type[VyrelabError], cause: str, fix: str) -> VyrelabError:
    """An error that shows the line being traced."""
    source = caller_source()
    return error(cause + (f"\n  {source}" if source else ""), fix)


class Recorder:
    def __init__(self) -> None:
        self.inputs: list[Draft] = []
        self.steps: list[DraftNode] = []
        self.finished = False
        self.last_refusal: VyrelabError | None = None  # NumPy replaces some of our errors with vaguer ones
        self._constants: dict[Hashable, Draft] = {}

    def input(self, name: str, dtype: DType, shape: tuple[int, ...]) -> Draft:
        name = unused_name(name, {draft.value.name for draft in self.inputs})
        self.inputs.append(_draft(Value(name, dtype, shape, "invocation")))
        return self.inputs[-1]

    def constant(self, array: NDArray[Any]) -> Draft:
        key = array.dtype, array.shape, fingerprint(array)
        if key not in self._constants:
            data = array.copy()
            data.flags.writeable = False
            value = Value("constant", BY_NUMPY_TYPE[array.dtype], array.shape, "constant", data=data)
            self._constants[key] = _draft(value)
        return self._constants[key]

    def record(
        self,
        name: str,
        action: ArrayOp | Kernel,
        inputs: Mapping[str, Draft],
        outputs: Mapping[str, tuple[DType, tuple[int, ...]]],
    ) -> dict[str, Draft]:
        if self.finished:
            cause = "A traced array was used after its function had returned."
            raise refusal(UnsupportedError, cause, "Return it from the function, rather than keeping it.")
        if len(self.steps) == MAX_GRAPH_NODES // 2:
            cause = f"The trace has passed {MAX_GRAPH_NODES // 2:,} operations; Python loops are unrolled."
            raise refusal(LimitError, cause, "Trace the body of the loop, and call it repeatedly on device arrays.")
        self.steps.append(step := DraftNode(name, action, inputs, caller_source()))
        for buffer, (dtype, shape) in outputs.items():
            step.outputs[buffer] = _draft(Value(name, dtype, shape, "invocation"), step)
        return step.outputs

    def graph(self, name: str, result: Any, writes: Mapping[Draft, Draft]) -> ProgramGraph:
        """The finished graph, without what neither `result`, whose leaves are drafts, nor `writes` needs."""
        self.finished = True
        outputs = {leaf for leaf in leaves(result) if isinstance(leaf, Draft)} | set(writes.values())
        needed, steps = set(outputs), []
        for step in reversed(self.steps):
            if needed.intersection(step.outputs.values()):
                needed.update(step.inputs.values())
                steps.append(step)
        items = result.items() if isinstance(result, dict) else ()
        keys = {item: key for key, item in items if isinstance(item, Draft)}
        names: dict[Draft, str] = {}
        taken: set[str] = set()

        def christen(draft: Draft, wanted: str) -> None:
            names[draft] = unused_name(keys[draft] if isinstance(keys.get(draft), str) else wanted, taken)
            taken.add(names[draft])

        for draft in [*self.inputs, *filter(needed.__contains__, self._constants.values())]:
            christen(draft, draft.value.name)
        nodes = []
        for position, step in enumerate(reversed(steps)):
            node_name = f"{step.name}_{position}"
            for buffer, draft in step.outputs.items():
                christen(draft, node_name if len(step.outputs) == 1 else f"{node_name}_{buffer}")
            kernel, op = (None, step.action) if isinstance(step.action, ArrayOp) else (step.action, None)
            inputs, results = ({b: names[draft] for b, draft in side.items()} for side in (step.inputs, step.outputs))
            nodes.append(Node(node_name, kernel, inputs, results, op, step.source))
        values = tuple(
            replace(draft.value, name=given, lifetime="output" if draft in outputs else draft.value.lifetime)
            for draft, given in names.items()
        )
        structure = map_leaves(result, lambda leaf, _: Ref(names[leaf]) if isinstance(leaf, Draft) else leaf)
        written = {names[argument]: names[draft] for argument, draft in writes.items()}
        return ProgramGraph(values, tuple(nodes), re.sub("[<>]", "", name), structure, written)


def fingerprint(array: NDArray[Any]) -> int:
    return xxhash.xxh3_128_intdigest(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def same_contents(a: Draft, b: Draft) -> bool:
    """Whether two values were computed in the same way from the same inputs."""
    pending, seen = [(a, b)], set()
    while pending:
        pair = left, right = pending.pop()
        if left is right or pair in seen:
            continue
        seen.add(pair)
        if not (left.producer and right.producer and isinstance(left.producer.action, ArrayOp)):
            return False
        if left.producer.action != right.producer.action:
            return False
        pending += zip(left.producer.inputs.values(), right.producer.inputs.values(), strict=True)
    return True


def _draft(value: Value, producer: DraftNode | None = None) -> Draft:
    if (value.count or 0) > MAX_ELEMENTS:
        cause = f"An array of shape {value.shape} has more than {MAX_ELEMENTS:,} elements."
        raise refusal(LimitError, cause, "Work on it in pieces.")
    return Draft(value, producer)
