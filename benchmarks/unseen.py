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


@taking((48, 448, 448, 6), (6,))
def patches(images: Any, scale: Any) -> Any:
    tiles = (images * scale - 0.5).reshape(48, 28, 16, 28, 16, 6)
    return np.transpose(tiles, (0, 1, 3, 5, 2, 4)).reshape(48, 784, 1536)


@taking((37, 1250, 1250))
def antisymmetric(m: Any) -> Any:
    return np.tanh(m - np.swapaxes(m, 1, 2))


@taking((24, 197, 768), (768, 1536), (1536,), (1536, 768))
def feed_forward(x: Any, up: Any, bias: Any, down: Any) -> Any:
    return x + np.maximum(x @ up / 192.0 - bias, 0.0) @ down / 768.0


@taking((300000, 96), (96, 24), (24,))
def projected(x: Any, basis: Any, spread: Any) -> Any:
    return np.exp(-(x @ basis) / (24.0 + spread))


@taking((700, 90, 120), (700, 120, 70))
def many_products(a: Any, b: Any) -> Any:
    return np.sqrt(a @ b)


@taking((900, 100003))
def log_softmax(z: Any) -> Any:
    shifted = 9.0 * z - (9.0 * z).max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


@taking((150000, 600))
def kurtosis(x: Any) -> Any:
    centred = x - x.mean(axis=0)
    squares = centred * centred
    return (squares * squares).mean(axis=0) / squares.mean(axis=0) ** 2


@taking((40, 1500, 48), (40, 1500, 48), (40, 1500, 48), (1500, 1500))
def masked_attention(q: Any, k: Any, v: Any, keep: Any) -> Any:
    scores = np.where(keep > 0.3, q @ np.swapaxes(k, 1, 2) * 0.144, -1e9)
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    return weights @ v / weights.sum(axis=2, keepdims=True)


@taking((70000, 756))
def drawdown(returns: Any) -> Any:
    prices = np.exp(np.cumsum((returns - 0.5) * 0.04, axis=1))
    return prices.min(axis=1) / prices.max(axis=1)


@taking((60_000_000,))
def running_energy(signal: Any) -> Any:
    return np.sqrt(np.cumsum(signal * signal))


@taking((12000, 3), (18000, 3), (18000,))
def potential(targets: Any, sources: Any, charges: Any) -> Any:
    apart = targets[:, None, :] - sources[None, :, :]
    inverse = 1.0 / np.sqrt((apart * apart).sum(axis=2) + 0.01)
    return (charges * inverse).sum(axis=1), inverse.max(axis=1)


@taking((2500, 1800), (2500, 1800))
def reaction_diffusion(u: Any, v: Any) -> Any:
    def laplacian(a: Any) -> Any:
        return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1) - 4.0 * a

    v = v * 0.25
    for _ in range(15):
        reacted = u * v * v
        u, v = u + 0.16 * laplacian(u) - reacted + 0.035 * (1.0 - u), v + 0.08 * laplacian(v) + reacted - 0.1 * v
    return u, v
