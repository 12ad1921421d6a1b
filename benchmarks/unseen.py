"""A dozen programs of the same kinds as `vl.workloads.MORE`, at other shapes. Nothing was tuned on them.

They are for `fusion.py --set unseen`. Tuning on one spoils it: replace it then. Inputs are uniform in [0, 1).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

SHAPES: dict[Callable[..., Any], tuple[tuple[int, ...], ...]] = {}


def taking(*shapes: tuple[int, ...]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(program: Callable[..., Any]) -> Callable[..., Any]:
        SHAPES[program] = shapes
        return program

    return register


@taking((44, 900, 18, 72), (18, 1))
def keys_by_head(keys: Any, gain: Any) -> Any:
    return np.transpose(keys * gain, (0, 2, 3, 1)) - 0.25


@taking((9100, 4650), (4650, 9100), (4650,))
def blended(a: Any, b: Any, share: Any) -> Any:
    return share * a + (1.0 - share) * np.sqrt(b.T)


@taking((6000, 1280), (1280, 3500), (3500,))
def dense_softplus(x: Any, w: Any, bias: Any) -> Any:
    return np.log1p(np.exp(x @ w / 320.0 - bias))


@taking((24, 6000), (6000, 7000))
def few_queries(queries: Any, w: Any) -> Any:
    return 1.0 / (1.0 + np.exp(1.0 - (queries * queries) @ w / 1000.0))


@taking((2600, 44, 60), (2600, 44, 44))
def updated_covariances(factors: Any, before: Any) -> Any:
    return 0.9 * before + factors @ np.swapaxes(factors, 1, 2) / 600.0


@taking((1700, 44100))
def clipped_scores(signals: Any) -> Any:
    centred = signals - signals.mean(axis=1, keepdims=True)
    return np.minimum(np.maximum(centred / np.sqrt((centred * centred).mean(axis=1, keepdims=True)), -1.5), 1.5)


@taking((64000, 1450), (64000, 1))
def evidence(likelihoods: Any, prior: Any) -> Any:
    joint = 12.0 * likelihoods + prior
    top = joint.max(axis=0)
    return top + np.log(np.exp(joint - top).sum(axis=0))


@taking((5, 10, 900, 96), (5, 10, 1100, 96), (5, 10, 1100, 96), (5, 1, 1, 1100))
def capped_attention(q: Any, k: Any, v: Any, bias: Any) -> Any:
    scores = 4.0 * np.tanh(q @ np.swapaxes(k, 2, 3) / 30.0) - bias
    weights = np.exp(scores - scores.max(axis=3, keepdims=True))
    return weights / weights.sum(axis=3, keepdims=True) @ v


@taking((26000, 2600))
def lorenz_area(incomes: Any) -> Any:
    shares = np.cumsum(incomes * incomes, axis=1) / (incomes * incomes).sum(axis=1, keepdims=True)
    return shares.mean(axis=1)


@taking((45_000_010,), (45_000_010,))
def distance_run(speeds: Any, intervals: Any) -> Any:
    return 0.001 * np.cumsum(speeds * intervals) + 5.0


@taking((17000, 2), (17000,))
def vortices(at: Any, strengths: Any) -> Any:
    dx, dy = at[:, None, 0] - at[None, :, 0], at[:, None, 1] - at[None, :, 1]
    pull = strengths / (dx * dx + dy * dy + 0.01)
    return -(dy * pull).sum(axis=1), (dx * pull).sum(axis=1)


@taking((2200, 3400), (2200, 3400))
def relaxed(u: Any, source: Any) -> Any:
    for _ in range(28):
        around = np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1)
        u = 0.3 * u + 0.175 * (around + 0.01 * source)
    return u
