"""A model as a Python function: its parameters, and the checks of its arguments."""

import inspect
import keyword
import re
from typing import Any

import numpy as np
import onnx

from vyrelab.errors import InputError, InputTypeError
from vyrelab.frontend.numpy.dispatch import StandIn, stand_ins
from vyrelab.frontend.numpy.selections import resolved
from vyrelab.frontend.numpy.trace import Sealed
from vyrelab.frontend.onnx.evaluation import Evaluation, Model
from vyrelab.frontend.onnx.loading import damaged
from vyrelab.ir.promotion import as_array
from vyrelab.wording import unused_name, visible


class ModelFunction(Sealed):
    """What `from_onnx` gives. Its parameters are the inputs that have no initializer, named as Python allows."""

    def __init__(self, proto: onnx.ModelProto, file: str) -> None:
        self.__name__ = _identifier(file.removesuffix(".onnx"))
        self._model = Model(proto, file)
        self.impurity = "a model that draws random numbers" if self._model.is_random else None
        weights = {each.name for each in proto.graph.initializer}
        self._inputs: dict[str, _Input] = {}
        for each in proto.graph.input:
            if each.name not in weights:
                self._inputs[unused_name(_identifier(each.name), self._inputs)] = _Input(each)
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        self.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in self._inputs])

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            bound = self.__signature__.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InputTypeError(f"Cannot call {self.__name__}: {error}.", f"Pass {self._parameters}.") from None
        given = {self._inputs[name].name: self._inputs[name].checked(name, value) for name, value in bound.items()}
        evaluation = Evaluation(self._model, is_traced=bool(stand_ins([*given.values()])))
        outputs = [_own(each) for each in evaluation.outputs(self._model.graph, given)]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    @property
    def _parameters(self) -> str:
        return ", ".join(f"{name}: {each}" for name, each in self._inputs.items()) or "nothing"

    def __repr__(self) -> str:
        return f"<ONNX model {self.__name__}, of {self._parameters}>"


class _Input:
    """What a model declares of an input. A sequence or an optional has no `dtype`, and a free axis has a name."""

    def __init__(self, proto: onnx.ValueInfoProto) -> None:
        tensor = proto.type.tensor_type
        self.name = proto.name
        try:
            self.dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else None
        except KeyError:
            raise damaged(f"the input {proto.name!r} has an unknown type.") from None
        axes = [each.dim_value if each.dim_value > 0 else visible(each.dim_param or "?") for each in tensor.shape.dim]
        self.shape = axes if tensor.HasField("shape") else None

    def checked(self, parameter: str, value: Any) -> Any:
        """An argument in the declared type. It is converted if that loses nothing but a float's digits."""
        if self.dtype is None:
            return value
        is_traced = isinstance(value, StandIn) and not getattr(value, "is_known", False)
        array: Any = resolved(value) if is_traced else as_array(value, f"the input {parameter}")
        cause = f"The model's input {parameter} is {self}, but it was given {array.dtype}{list(array.shape)}."
        if self.shape is not None and not self._fits(array.shape):
            raise InputError(cause, "Pass an array of that shape, or export the model with those axes dynamic.")
        if array.dtype == self.dtype:
            return array if not is_traced or array.is_ordinary else np.asarray(array)
        if not (np.can_cast(array.dtype, self.dtype) or array.dtype.kind == self.dtype.kind == "f"):
            raise InputTypeError(cause, f"Convert it with .astype, to {self.dtype}.")
        return array.astype(self.dtype, copy=False)

    def _fits(self, shape: tuple[int, ...]) -> bool:
        declared = self.shape or []
        return len(shape) == len(declared) and all(
            isinstance(wanted, str) or wanted == extent for wanted, extent in zip(declared, shape, strict=True)
        )

    def __str__(self) -> str:
        axes = "..." if self.shape is None else ", ".join(map(str, self.shape))
        return "any value" if self.dtype is None else f"{self.dtype}[{axes}]"


def _identifier(name: str) -> str:
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    return plain if plain.isidentifier() and not keyword.iskeyword(plain) else f"x_{plain}"


def _own(output: Any) -> Any:
    """An output that the caller may write into: it could be a weight, or a view of an input."""
    if isinstance(output, list):
        return [_own(each) for each in output]
    return output.copy() if isinstance(output, np.ndarray | StandIn) else output
