"""ONNX models as NumPy functions. onnx itself is imported only when a model is loaded."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from vyrelab.errors import MissingPackageError
from vyrelab.files import PathLike

if TYPE_CHECKING:
    from onnx import ModelProto


def from_onnx(path_or_model: PathLike | ModelProto) -> Callable[..., Any]:
    """A NumPy function of an ONNX model's inputs. It gives the model's one output, or a tuple of them.

    `trace`, `jit`, `compare` and the widgets take it. A traced node's source is the model's node that it came from.

    >>> import numpy as np, onnx.parser, vyrelab as vl
    >>> model = vl.from_onnx(onnx.parser.parse_model('''
    ...     <ir_version: 8, opset_import: ["": 17]>
    ...     square (float[N] x) => (float[N] y) { y = Mul(x, x) }'''))
    >>> vl.jit(model)(np.float32([1, 2, 3]))
    array([1., 4., 9.], dtype=float32)
    """
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        cause = f"from_onnx needs the package onnx ({error})."
        raise MissingPackageError(cause, 'Run `pip install "vyrelab[onnx]"`, or `pip install onnx`.') from None
    from vyrelab.frontend.onnx.function import ModelFunction
    from vyrelab.frontend.onnx.loading import loaded

    return ModelFunction(*loaded(path_or_model))
