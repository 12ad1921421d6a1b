"""Machine learning by hand: networks, clustering, regression and ranking."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def softmax(scores):
    e = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def mlp_step(weights, biases, X, labels, lr):
    """One step of gradient descent on the cross-entropy; the parameters change in place."""
    n = len(X)
    activations = [X]
    for W, b in zip(weights[:-1], biases[:-1], strict=True):
        activations.append(np.maximum(0, activations[-1] @ W + b))
    probs = softmax(activations[-1] @ weights[-1] + biases[-1])
    loss = -np.log(probs[np.arange(n), labels]).mean()

    delta = probs.copy()
    delta[range(n), labels] -= 1
    delta /= n
    for layer in reversed(range(len(weights))):
        grad_W = activations[layer].T @ delta
        grad_b = delta.sum(axis=0)
        if layer > 0:
            delta = delta @ weights[layer].T
            delta[activations[layer] <= 0] = 0
        weights[layer] -= lr * grad_W
        biases[layer] -= lr * grad_b
    return float(loss)


def conv_and_pool(images, filters, bias):
    k = filters.shape[-1]
    padded = np.pad(images, ((0, 0), (0, 0), (k // 2, k // 2), (k // 2, k // 2)))
    patches = sliding_window_view(padded, (k, k), axis=(2, 3))
    maps = np.tensordot(patches, filters, axes=([1, 4, 5], [1, 2, 3])).transpose(0, 3, 1, 2)
    maps += bias[:, None, None]
    np.maximum(maps, 0, out=maps)
    n, c, h, w = maps.shape
    return maps[:, :, : h // 2 * 2, : w // 2 * 2].reshape(n, c, h // 2, 2, w // 2, 2).max(axis=(3, 5))


def causal_attention(x, W_qkv, W_out, heads):
    batch, length, width = x.shape
    normed = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    q, k, v = (part.reshape(batch, length, heads, -1) for part in np.split(normed @ W_qkv, 3, axis=-1))
    scores = np.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(width // heads)
    future = np.triu(np.ones((length, length), dtype=bool), k=1)
    scores[..., future] = -np.inf
    context = np.einsum("bhqk,bkhd->bqhd", softmax(scores), v)
    return x + context.reshape(x.shape) @ W_out


def kmeans(points, k, max_iter=10):
    centres = points[:k].copy()
    for _ in range(max_iter):
        distances = ((points[:, None] - centres) ** 2).sum(axis=2)
        labels = distances.argmin(axis=1)
        moved = np.array([points[labels == j].mean(axis=0) for j in range(k)])
        if np.allclose(moved, centres):
            break
        centres = moved
    return centres, labels, distances.min(axis=1).sum()


class Adam:
    def __init__(self, shape, lr, beta1=0.9, beta2=0.999):
        self.lr, self.beta1, self.beta2 = lr, beta1, beta2
        self.m = np.zeros(shape)
        self.v = np.zeros(shape)
        self.t = 0

    def update(self, params, grad):
        self.t += 1
        self.m = self.beta1 * self.m + (1 - self.beta1) * grad
        self.v = self.beta2 * self.v + (1 - self.beta2) * np.square(grad)
        m_hat = self.m / (1 - self.beta1**self.t)
        v_hat = self.v / (1 - self.beta2**self.t)
        params -= self.lr * m_hat / (np.sqrt(v_hat) + 1e-8)


def logistic_regression(X, y, lr, epochs):
    design = np.c_[np.ones(len(X)), X]
    w = np.zeros(design.shape[1])
    optimiser = Adam(w.shape, lr)
    losses = []
    for _ in range(epochs):
        logits = design @ w
        losses.append(np.mean(np.logaddexp(0, logits) - y * logits))
        p = 1 / (1 + np.exp(-logits))
        optimiser.update(w, design.T @ (p - y) / y.size)
    return w, np.array(losses)


def pagerank(edges, n, damping=0.85, tol=1e-3):
    src, dst = edges.T
    out_degree = np.bincount(src, minlength=n)
    dangling = out_degree == 0
    rank = np.full(n, 1 / n)
    for _ in range(20):
        inflow = np.bincount(dst, weights=rank[src] / out_degree[src], minlength=n)
        previous, rank = rank, (1 - damping) / n + damping * (inflow + rank[dangling].sum() / n)
        if np.linalg.norm(rank - previous, 1) < tol:
            break
    return rank


def ridge_regression(X, y, penalty):
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    centred = y - y.mean()
    gram = Z.T @ Z
    coef = np.linalg.solve(gram + penalty * np.eye(Z.shape[1]), Z.T @ centred)
    r_squared = 1 - np.sum((centred - Z @ coef) ** 2) / np.sum(centred**2)
    spectrum = np.linalg.eigvalsh(gram)
    return coef, r_squared, np.sum(spectrum / (spectrum + penalty))


def mlp_arguments(rng):
    shapes = [(7, 13), (13, 11), (11, 5)]
    weights = [rng.normal(size=shape) / np.sqrt(shape[0]) for shape in shapes]
    biases = [rng.normal(0, 0.1, shape[1]) for shape in shapes]
    return weights, biases, rng.normal(size=(17, 7)), rng.integers(0, 5, 17), 0.1


def kmeans_arguments(rng):
    centres = np.array([[0, 0, 0], [6, 0, 1], [0, 7, -1], [5, 6, 5]])
    return centres[np.arange(53) % 4] + rng.normal(0, 0.5, (53, 3)), 4


def logistic_arguments(rng):
    X = rng.normal(size=(41, 5))
    return X, (X @ rng.normal(size=5) + rng.normal(size=41) > 0).astype(int), 0.1, 12


def ridge_arguments(rng):
    X = rng.normal(1, 2, (37, 6))
    return X, X @ rng.normal(size=6) + rng.normal(size=37), 2.5


PROGRAMS = {
    mlp_step: mlp_arguments,
    conv_and_pool: lambda rng: (rng.random((2, 3, 11, 13)), rng.normal(0, 0.3, (5, 3, 3, 3)), rng.normal(0, 0.1, 5)),
    causal_attention: lambda rng: (
        rng.normal(size=(2, 11, 15)),
        rng.normal(0, 0.25, (15, 45)),
        rng.normal(0, 0.25, (15, 15)),
        3,
    ),
    kmeans: kmeans_arguments,
    logistic_regression: logistic_arguments,
    pagerank: lambda rng: (rng.integers(0, 23, (71, 2)), 23),
    ridge_regression: ridge_arguments,
}
