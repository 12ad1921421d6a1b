"""Running a model's steps on arrays, be they NumPy's or traced.

A step takes the first way that is open: the table of operators, a function body, or onnx's reference implementation.
Steps that read nothing traced are computed at once, which is how arithmetic on shapes and weights folds away.
"""

from collections.abc import Generator, Hashable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import onnx

from vyrelab.errors import InputError, VyrelabError
from vyrelab.frontend.numpy.dispatch import StandIn, stand_ins
from vyrelab.frontend.numpy.formula import lifted
from vyrelab.frontend.onnx import indexing, layout, quantised, recurrent, resizing, windows  # noqa: F401 (operators)
from vyrelab.frontend.onnx.bodies import FunctionBody, function_body, operator_body
from vyrelab.frontend.onnx.control import CONTROL
from vyrelab.frontend.onnx.graphs import Graph, ModelStep, detached, frozen, is_random, parsed
from vyrelab.frontend.onnx.host import by_reference, has_kernels, known
from vyrelab.frontend.onnx.loading import all_nodes, domain_of, function_key, opsets_of
from vyrelab.frontend.onnx.table import operator_for
from vyrelab.frontend.source import attributed_to
from vyrelab.wording import visible

SMALL = 64  # elements: plain arrays of up to so many are compared by content
_CHECK_INPUTS = (
    "Check the shapes and values of the model's inputs. If they are right, this form of the operator is not "
    "covered: docs/onnx.md lists those that are."
)


class Model:
    """A graph, its functions, and what is kept between calls. Results that only weights decide are computed once."""

    def __init__(self, proto: onnx.ModelProto, file: str) -> None:
        self.graph = parsed(proto.graph, opsets_of(proto), file, (each.name for each in proto.graph.input))
        self.is_random = any(map(is_random, all_nodes(proto)))
        self.functions = {(domain_of(each), each.name, each.overload): detached(each) for each in proto.functions}
        self.weights = {id(array): (name, array) for name, array in self.graph.constants.items()}
        self.folded: dict[Hashable, list[Any]] = {}


class Evaluation:
    """One call of a model."""

    def __init__(self, model: Model, is_traced: bool) -> None:
        self._model, self._is_traced = model, is_traced
        self._done: dict[Hashable, tuple[Sequence[Any], list[Any]]] = {}  # with the inputs, so that no id is reused

    def outputs(self, graph: Graph, given: Mapping[str, Any]) -> list[Any]:
        values = {"": None, **given, **graph.constants}
        for step in graph.steps:
            results = self._once(step, [values[name] for name in step.reads])
            values.update(zip(filter(None, step.node.output), results, strict=True))
            for name in step.last_reads:  # or a break would have to store them
                del values[name]
        return [values[name] for name in graph.outputs]

    def _once(self, step: ModelStep, inputs: list[Any]) -> list[Any]:
        """A step's named outputs: those of an equal step, if there has been one."""
        if step.meaning is None or (self._model.is_random and function_key(step.node) in self._model.functions):
            return self._attributed(step, inputs)
        key, model = (step.meaning, *map(_identity, inputs)), self._model
        if all(each is None or id(each) in model.weights for each in inputs):
            if key not in model.folded:
                results = [frozen(r) if isinstance(r, np.ndarray) else r for r in self._attributed(step, inputs)]
                for name, result in zip(filter(None, step.node.output), results, strict=True):
                    model.weights.setdefault(id(result), (name, result))
                model.folded[key] = results
            return model.folded[key]
        if not self._is_traced:
            return self._attributed(step, inputs)
        if key not in self._done:
            self._done[key] = inputs, self._attributed(step, inputs)
        return self._done[key][1]

    def _attributed(self, step: ModelStep, inputs: list[Any]) -> list[Any]:
        with attributed_to(step.source), np.errstate(all="ignore"):
            try:
                return self._computed(step, _in_one_precision(inputs))
            except (VyrelabError, MemoryError, Warning):
                raise
            except Exception as error:  # the reference implementation raises all kinds
                given = ", ".join(f"{each.dtype}{list(each.shape)}" for each in inputs if hasattr(each, "shape"))
                cause = f"{step.node.op_type} failed on {given or 'no input'}: {visible(error)}\n  {step.source}"
                raise InputError(cause, _CHECK_INPUTS) from error

    def _computed(self, step: ModelStep, inputs: list[Any]) -> list[Any]:
        node = step.node
        if function := self._model.functions.get(function_key(node)):
            return self._expanded(function_body(step, function), inputs)
        if not node.domain and node.op_type in CONTROL and step.version >= CONTROL[node.op_type][1]:
            return self._controlled(step, inputs)
        if all(each is None or has_kernels(each) for each in inputs):
            if (results := self._by_table(step, inputs)) is not None:
                return results
            if step.meaning and (body := operator_body(step, inputs)):
                return self._expanded(body, inputs)
        if stand_ins(inputs):
            self._done.clear()  # or the break would have to store every result so far
        return by_reference(step, inputs, self._model.functions.values())

    def _controlled(self, step: ModelStep, inputs: list[Any]) -> list[Any]:
        outer = dict(zip(step.reads, inputs, strict=True))

        def run(graph: Graph, given: Sequence[Any]) -> list[Any]:
            return self.outputs(graph, outer | dict(zip(graph.inputs, given, strict=True)))

        control, own = CONTROL[step.node.op_type][0], inputs[: len(step.node.input)]
        results = control(run, partial(self._known, step), *own, **step.attributes)
        return [result for name, result in zip(step.node.output, results, strict=True) if name]

    def _by_table(self, step: ModelStep, inputs: list[Any]) -> list[Any] | None:
        if (operator := operator_for(step)) is None:
            return None
        arrays, settings = inputs[: operator.arrays], inputs[operator.arrays :]
        if traced := stand_ins(arrays):
            arrays = [self._named(each, traced[0]) for each in arrays]
        results = operator.compute(*arrays, *(self._known(step, each) for each in settings), **step.attributes)
        results = results if isinstance(results, tuple | Generator) else (results,)
        results = list(islice(results, len(step.node.output)))
        if results[0] is NotImplemented or any(step.node.output[len(results) :]):
            return None
        named = (result for name, result in zip(step.node.output, results, strict=False) if name)
        return [each if isinstance(each, StandIn) else np.asarray(each) for each in named]

    def _named(self, value: Any, beside: StandIn) -> Any:
        """Give a weight its name in the graph. A matrix is traced from here on, so that its views share a buffer."""
        if id(value) not in self._model.weights or not value.ndim:
            return value
        array = lifted(value, beside.recorder)
        array.storage.draft.name = visible(self._model.weights[id(value)][0], 120)
        return array if value.ndim > 1 else value

    def _known(self, step: ModelStep, value: Any) -> Any:
        if isinstance(value, StandIn):
            self._done.clear()
        return known(step, value)

    def _expanded(self, body: FunctionBody, inputs: list[Any]) -> list[Any]:
        names, graph = body
        return self.outputs(graph, dict.fromkeys(names) | dict(zip(names, inputs, strict=False)))


def _identity(value: Any) -> Hashable:
    if isinstance(value, np.ndarray) and value.size <= SMALL and has_kernels(value):
        return value.dtype, value.shape, value.tobytes()
    return id(value)


def _in_one_precision(inputs: list[Any]) -> list[Any]:
    """Where float64 is traced as float32, plain operands follow, as an operator's inputs must agree in type."""
    if not any(each.dtype == np.float32 and not each.recorder.float64 for each in stand_ins(inputs)):
        return inputs
    recorder = stand_ins(inputs)[0].recorder
    return [
        each.astype(recorder.type_for(each.dtype).numpy) if type(each) is np.ndarray and each.dtype == float else each
        for each in inputs
    ]
