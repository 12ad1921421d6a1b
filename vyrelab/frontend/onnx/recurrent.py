"""Recurrent layers, a step at a time. onnx's reference implementation ignores their lengths, activations and clip."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from vyrelab.frontend.onnx.arithmetic import Array, like, widened
from vyrelab.frontend.onnx.table import operator

Activation = Callable[[Array], Array]

# By name in lower case: the function of x, alpha and beta, and the defaults of those that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Array], tuple[float, ...]]] = {
    "relu": (lambda x: np.maximum(x, 0), ()),
    "tanh": (np.tanh, ()),
    "sigmoid": (scipy.special.expit, ()),
    "softsign": (lambda x: x / (1 + abs(x)), ()),
    "softplus": (lambda x: np.logaddexp(x, 0), ()),
    "leakyrelu": (lambda x, alpha: np.where(x < 0, alpha * x, x), (0.01,)),
    "thresholdedrelu": (lambda x, alpha: np.where(x > alpha, x, 0), (1.0,)),
    "elu": (lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x), (1.0,)),
    "affine": (lambda x, alpha, beta: alpha * x + beta, (1.0, 0.0)),
    "scaledtanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), (1.0, 1.0)),
    "hardsigmoid": (lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1), (0.2, 0.5)),
}


class _Cell(NamedTuple):
    """One direction of a layer. A step takes the input's share of the gates and the state, and gives the next state."""

    weights: Array  # of the state
    bias: Array
    peepholes: Array
    activations: list[Activation]
    clip: float | None

    def gate(self, activation: int, x: Array) -> Array:
        return self.activations[activation](x if self.clip is None else np.clip(x, -self.clip, self.clip))

    def plain(self, given: Array, h: Array) -> tuple[Array, ...]:
        return (self.gate(0, given + h @ self.weights.T + self.bias),)

    def gated(self, given: Array, h: Array, *, linear_before_reset: int = 0) -> tuple[Array, ...]:
        at = 2 * h.shape[-1]
        update, reset = np.split(self.gate(0, given[:, :at] + h @ self.weights[:at].T + self.bias[:at]), 2, -1)
        weights, bias = self.weights[at:].T, self.bias[at:]
        recalled = reset * (h @ weights + bias) if linear_before_reset else (reset * h) @ weights + bias
        return ((1 - update) * self.gate(1, given[:, at:] + recalled) + update * h,)

    def with_memory(self, given: Array, h: Array, c: Array, *, input_forget: int = 0) -> tuple[Array, ...]:
        sums = np.split(given + h @ self.weights.T + self.bias, 4, -1)  # input, output, forget, cell

        def opened(which: int, c: Array) -> Array:
            peeped = sums[which] if self.peepholes is None else sums[which] + self.peepholes.reshape(3, -1)[which] * c
            return self.gate(0, peeped)

        taken = opened(0, c)
        c = (1 - taken if input_forget else opened(2, c)) * c + taken * self.gate(1, sums[3])
        return opened(1, c) * self.activations[2](c), c


def _layer(
    step: Callable[..., tuple[Array, ...]],
    usual: list[str],
    /,
    x: Array,
    w: Array,
    r: Array,
    b: Array = None,
    lengths: Array = None,
    h: Array = None,
    c: Array = None,
    peepholes: Array = None,
    *,
    hidden_size: int = 0,
    direction: str = "forward",
    layout: int = 0,
    clip: float | None = None,
    activations: Sequence[bytes] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    output_sequence: int = 1,
    **variant: int,
) -> tuple[Array, ...]:
    names = [name.decode().lower() for name in activations] or usual * len(w)
    functions = _activations(names, iter(activation_alpha), iter(activation_beta))
    starts = [h, c] if step is _Cell.with_memory else [h]
    x, *starts = (each.swapaxes(0, 1) if layout and each is not None else each for each in (x, *starts))
    wide = widened(x)
    zeros = np.zeros((x.shape[1], r.shape[-1]), wide.dtype)
    ways = []
    for way in range(len(w)):
        biases = np.split(np.zeros(2 * w.shape[1], zeros.dtype) if b is None else widened(b[way]), 2)
        own = functions[way * len(usual) :]
        cell = _Cell(widened(r[way]), biases[1], None if peepholes is None else widened(peepholes[way]), own, clip)
        state = [zeros if start is None else widened(start[way]) for start in starts]
        given = wide @ widened(w[way]).T + biases[0]
        ways.append(_sequence(partial(step, cell, **variant), given, state, lengths, way or direction == "reverse"))
    outputs, *ends = (like(x, np.stack(each)) for each in zip(*ways, strict=True))
    if layout:
        return outputs.transpose(2, 1, 0, 3), *(end.swapaxes(0, 1) for end in ends)
    return outputs.swapaxes(0, 1), *ends


def _sequence(step: Callable[..., Any], given: Array, state: Any, lengths: Array, backwards: Any) -> list[Array]:
    """Every output, and then the last state. Past its length a sequence gives zeros, and its state stands still."""
    order, outputs = slice(None, None, -1 if backwards else 1), []
    for time in range(len(given))[order]:
        new = step(given[time], *state)
        is_live = None if lengths is None else (time < lengths)[:, None]
        state = new if is_live is None else [np.where(is_live, *pair) for pair in zip(new, state, strict=True)]
        outputs.append(new[0] if is_live is None else np.where(is_live, new[0], 0))
    ends = state if lengths is None else [np.where(lengths[:, None] > 0, each, 0) for each in state]
    return [np.stack(outputs[order]), *ends]


def _activations(names: list[str], alphas: Iterator[float], betas: Iterator[float]) -> list[Activation]:
    """Each function takes the next alpha and beta only if it needs them."""
    found: list[Activation] = []
    for name in names:
        function, defaults = _ACTIVATIONS[name]
        given = zip(("alpha", "beta"), (alphas, betas), defaults, strict=False)
        found.append(partial(function, **{key: next(values, default) for key, values, default in given}))
    return found


operator("RNN")(partial(_layer, _Cell.plain, ["tanh"]))
operator("GRU")(partial(_layer, _Cell.gated, ["sigmoid", "tanh"]))
operator("LSTM")(partial(_layer, _Cell.with_memory, ["sigmoid", "tanh", "tanh"]))
