"""Twelve of PolyBench's algorithms, written afresh in everyday NumPy."""

import numpy as np


def gemver(alpha, beta, A, u1, v1, u2, v2, w, x, y, z):
    for u, v in ((u1, v1), (u2, v2)):
        A += u[:, None] * v
    x += beta * A.T.dot(y)
    x += z
    w += alpha * A.dot(x)


def syrk(alpha, beta, C, A):
    lower = np.tril_indices_from(C)
    gram = A @ A.T
    C[lower] = beta * C[lower] + alpha * gram[lower]


def trisolv(L, b):
    x = np.empty_like(b)
    for row in range(len(b)):
        known = np.dot(L[row, :row], x[:row])
        x[row] = (b[row] - known) / L[row, row]
    return x


def cholesky(A):
    n = len(A)
    L = np.zeros((n, n))
    for j in range(n):
        pivot = A[j, j] - np.sum(L[j, :j] ** 2)
        if pivot <= 0:
            raise ValueError("matrix is not positive definite")
        L[j, j] = np.sqrt(pivot)
        L[j + 1 :, j] = (A[j + 1 :, j] - L[j + 1 :, :j] @ L[j, :j]) / L[j, j]
    return L


def lu(A):
    """Factorise in place with partial pivoting and return the row order."""
    n = A.shape[0]
    order = np.arange(n)
    for k in range(n - 1):
        p = k + np.argmax(np.abs(A[k:, k]))
        if p != k:
            A[[k, p]] = A[[p, k]]
            order[k], order[p] = order[p], order[k]
        A[k + 1 :, k] /= A[k, k]
        A[k + 1 :, k + 1 :] -= np.outer(A[k + 1 :, k], A[k, k + 1 :])
    return order


def gramschmidt(A):
    Q = A.copy()
    n = Q.shape[1]
    R = np.zeros((n, n))
    for j in range(n):
        q = Q[:, j]
        R[j, j] = np.linalg.norm(q)
        q /= R[j, j]
        R[j, j + 1 :] = q @ Q[:, j + 1 :]
        Q[:, j + 1 :] -= q[:, np.newaxis] * R[j, j + 1 :]
    return Q, R


def covariance(samples):
    count, _ = samples.shape
    samples -= samples.mean(axis=0)
    cov = samples.T @ samples / (count - 1)
    sigma = np.sqrt(np.diag(cov))
    corr = cov / np.outer(sigma, sigma)
    np.fill_diagonal(corr, 1.0)
    return cov, corr


def jacobi_2d(steps, grid, scratch):
    old, new = grid, scratch
    for _ in range(2 * steps):
        neighbours = old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]
        new[1:-1, 1:-1] = (old[1:-1, 1:-1] + neighbours) / 5
        old, new = new, old


def fdtd_2d(ex, ey, hz, source, ce=0.5, ch=0.7):
    for drive in source:
        ey[0] = drive
        ey[1:] -= ce * np.diff(hz, axis=0)
        ex[:, 1:] -= ce * np.diff(hz, axis=1)
        curl = np.diff(ex, axis=1)[:-1] + np.diff(ey, axis=0)[:, :-1]
        hz[:-1, :-1] -= ch * curl


def thomas(off, diagonal, rhs):
    """Solve a constant tridiagonal system for every column of rhs."""
    n = rhs.shape[0]
    c = np.zeros(n)
    x = np.zeros_like(rhs)
    c[0] = off / diagonal
    x[0] = rhs[0] / diagonal
    for i in range(1, n):
        scale = diagonal - off * c[i - 1]
        c[i] = off / scale
        x[i] = (rhs[i] - off * x[i - 1]) / scale
    for i in reversed(range(n - 1)):
        x[i] -= c[i] * x[i + 1]
    return x


def adi(u, r, steps):
    """Peaceman-Rachford diffusion with the walls held at zero."""
    u[[0, -1], :] = 0
    u[:, [0, -1]] = 0
    for _ in range(steps):
        for field in (u, u.T):
            rhs = (1 - 2 * r) * field[1:-1, 1:-1] + r * (field[1:-1, 2:] + field[1:-1, :-2])
            field[1:-1, 1:-1] = thomas(-r, 1 + 2 * r, rhs)
    return u


def floyd_warshall(weights):
    dist = np.where(weights > 0, weights, 10**6)
    np.fill_diagonal(dist, 0)
    for via in range(len(dist)):
        np.minimum(dist, dist[:, via, None] + dist[None, via, :], out=dist)
    return dist


def durbin(acf):
    """Autoregressive coefficients and innovation variance from an autocorrelation."""
    order = acf.size - 1
    phi = np.zeros(order)
    variance = acf[0]
    for k in range(order):
        reflection = (acf[k + 1] - phi[:k] @ acf[k:0:-1]) / variance
        phi[:k] -= reflection * phi[:k][::-1]
        phi[k] = reflection
        variance *= 1 - reflection**2
    return phi, variance


def positive_definite(rng, n):
    B = rng.normal(size=(n, n))
    return B @ B.T / n + np.eye(n)


def gemver_arguments(rng):
    m, n = 13, 17
    vectors = [rng.random(size) for size in (m, n, m, n, m, n, m, n)]
    return (0.8, 0.3, rng.random((m, n)), *vectors)


def durbin_arguments(rng):
    signal = np.convolve(rng.normal(size=200), [1.0, 0.5, 0.2])
    return (np.array([signal[lag:] @ signal[: signal.size - lag] for lag in range(12)]) / signal.size,)


PROGRAMS = {
    gemver: gemver_arguments,
    syrk: lambda rng: (1.3, 0.6, rng.random((13, 13)), rng.random((13, 17))),
    trisolv: lambda rng: (np.tril(positive_definite(rng, 17)), rng.normal(size=17)),
    cholesky: lambda rng: (positive_definite(rng, 13),),
    lu: lambda rng: (rng.permutation(rng.uniform(-1, 1, (11, 11)) + 12 * np.eye(11)),),
    gramschmidt: lambda rng: (rng.normal(size=(19, 7)),),
    covariance: lambda rng: (rng.normal(2.0, 1.5, (29, 7)),),
    jacobi_2d: lambda rng: (6, rng.random((13, 17)), rng.random((13, 17))),
    fdtd_2d: lambda rng: (rng.random((13, 17)), rng.random((13, 17)), rng.random((13, 17)), np.sin(np.arange(9) / 2)),
    adi: lambda rng: (rng.random((9, 11)), 0.3, 3),
    floyd_warshall: lambda rng: (rng.integers(1, 50, (13, 13)) * (rng.random((13, 13)) < 0.35),),
    durbin: durbin_arguments,
}
