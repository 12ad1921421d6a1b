"""Small simulations: fluids, gravity, plasma, heat, a fractal and a spectral step."""

import numpy as np


def ddx(f, h):
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)


def ddy(f, h):
    return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)


def neighbour_sum(f):
    return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]


def solve_pressure(p, rhs, h, sweeps=6):
    for _ in range(sweeps):
        p[1:-1, 1:-1] = 0.25 * (neighbour_sum(p) - h**2 * rhs)
        p[:, 0] = p[:, 1]
        p[:, -1] = p[:, -2]
        p[0] = p[1]
        p[-1] = 0.0


def lid_driven_cavity(u, v, p, h, dt, nu, steps):
    """Chorin's projection method in a box whose top wall slides."""
    inner = np.s_[1:-1, 1:-1]
    for _ in range(steps):
        for f in (u, v):
            f[0, :] = f[-1, :] = f[:, 0] = f[:, -1] = 0.0
        u[-1, :] = 1.0
        du, dv = (
            nu * (neighbour_sum(f) - 4 * f[inner]) / h**2 - u[inner] * ddx(f, h) - v[inner] * ddy(f, h) for f in (u, v)
        )
        u[inner] += dt * du
        v[inner] += dt * dv
        solve_pressure(p, (ddx(u, h) + ddy(v, h)) / dt, h)
        u[inner] -= dt * ddx(p, h)
        v[inner] -= dt * ddy(p, h)
    return np.gradient(v, h, axis=1) - np.gradient(u, h, axis=0)


VELOCITIES = np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)])
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
OPPOSITE = [0, 3, 4, 1, 2, 7, 8, 5, 6]


def lattice_boltzmann(f, solid, tau, steps):
    for _ in range(steps):
        for i, (cx, cy) in enumerate(VELOCITIES):
            f[i] = np.roll(f[i], (cy, cx), axis=(0, 1))
        bounced = f[:, solid][OPPOSITE]
        rho = f.sum(axis=0)
        u = np.tensordot(VELOCITIES.T, f, axes=1) / rho
        cu = np.tensordot(VELOCITIES, u, axes=1)
        feq = WEIGHTS[:, None, None] * rho * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * (u**2).sum(axis=0))
        f += (feq - f) / tau
        f[:, solid] = bounced
    u[:, solid] = 0
    return rho, np.hypot(*u)


class Cluster:
    def __init__(self, pos, vel, mass, softening=0.3):
        self.pos, self.vel, self.mass = pos, vel, mass
        self.softening = softening
        self.acc = self.acceleration()

    def separations(self):
        d = self.pos[np.newaxis, :, :] - self.pos[:, np.newaxis, :]
        return d, np.sqrt(np.sum(d * d, axis=-1) + self.softening**2)

    def acceleration(self):
        d, r = self.separations()
        return np.sum(d * (self.mass / r**3)[..., None], axis=1)

    def advance(self, dt):
        self.vel += 0.5 * dt * self.acc
        self.pos += dt * self.vel
        self.acc = self.acceleration()
        self.vel += 0.5 * dt * self.acc

    @property
    def energies(self):
        _, r = self.separations()
        kinetic = 0.5 * np.sum(self.mass * np.linalg.norm(self.vel, axis=1) ** 2)
        potential = -np.triu(np.outer(self.mass, self.mass) / r, k=1).sum()
        return kinetic, potential


def nbody(pos, vel, mass, dt, steps):
    vel -= np.average(vel, axis=0, weights=mass)
    cluster = Cluster(pos, vel, mass)
    history = np.empty((steps, 2))
    for n in range(steps):
        cluster.advance(dt)
        history[n] = cluster.energies
    return history


def particle_in_cell(x, v, charge, cells, length, dt):
    """Deposit charge with linear weights, find the field and push the particles."""
    dx = length / cells
    left = np.floor(x / dx).astype(int)
    frac = x / dx - left
    right = (left + 1) % cells
    rho = np.zeros(cells)
    np.add.at(rho, left, charge * (1 - frac) / dx)
    np.add.at(rho, right, charge * frac / dx)
    field = np.cumsum(rho - rho.mean()) * dx
    field -= field.mean()
    v += dt * (field[left] * (1 - frac) + field[right] * frac)
    x += dt * v
    x %= length
    return rho, field


def heat_until_converged(T, heater, tol, max_steps=20):
    """A plate with insulated edges, a heater and losses to the air."""
    change = np.inf
    steps = 0
    while change > tol and steps < max_steps:
        laplacian = neighbour_sum(np.pad(T, 1, mode="edge")) - 4 * T
        updated = T + 0.08 * laplacian - 0.4 * T
        updated[heater] = 1.0
        change = np.abs(updated - T).max()
        T[:] = updated
        steps += 1
    return steps, change


def mandelbrot(re, im, max_iter):
    c = re[None, :] + 1j * im[:, None]
    z = np.zeros_like(c)
    counts = np.zeros(c.shape, dtype=int)
    alive = np.ones(c.shape, dtype=bool)
    for _ in range(max_iter):
        z[alive] = z[alive] ** 2 + c[alive]
        alive &= np.abs(z) < 2
        counts += alive
        if not alive.any():
            break
    return counts


def spectral_vorticity_step(omega, nu, dt):
    ny, nx = omega.shape
    kx, ky = np.meshgrid(np.fft.rfftfreq(nx, 1 / nx), np.fft.fftfreq(ny, 1 / ny))
    k2 = kx**2 + ky**2
    dealias = (abs(kx) < nx / 3) & (abs(ky) < ny / 3)

    def to_grid(spectrum):
        return np.fft.irfft2(spectrum, s=omega.shape)

    omega_hat = np.fft.rfft2(omega)
    psi_hat = np.divide(omega_hat, k2, out=np.zeros_like(omega_hat), where=k2 > 0)
    u, v = to_grid(1j * ky * psi_hat), to_grid(-1j * kx * psi_hat)
    advection = u * to_grid(1j * kx * omega_hat) + v * to_grid(1j * ky * omega_hat)
    omega_hat -= dt * dealias * np.fft.rfft2(advection)
    omega_hat *= np.exp(-nu * k2 * dt)
    return to_grid(omega_hat), 0.5 * np.mean(u**2 + v**2)


def cavity_arguments(rng):
    u, v = rng.normal(0, 0.05, (2, 13, 17))
    return u.copy(), v.copy(), np.zeros((13, 17)), 0.1, 0.01, 0.1, 5


def lattice_arguments(rng):
    f = WEIGHTS[:, None, None] * rng.uniform(0.95, 1.05, (9, 13, 17))
    f[1] *= 1.5
    y, x = np.ogrid[:13, :17]
    return f, (x - 5) ** 2 + (y - 6) ** 2 < 6, 0.8, 6


def particle_arguments(rng):
    cells, length, n = 13, 6.5, 101
    x = (rng.integers(0, cells, n) + rng.uniform(0.1, 0.9, n)) * length / cells
    return x, rng.uniform(-0.3, 0.3, n), length / n, cells, length, 0.03


PROGRAMS = {
    lid_driven_cavity: cavity_arguments,
    lattice_boltzmann: lattice_arguments,
    nbody: lambda rng: (rng.normal(size=(19, 3)), rng.normal(0, 0.3, (19, 3)), rng.uniform(0.02, 0.1, 19), 0.05, 8),
    particle_in_cell: particle_arguments,
    heat_until_converged: lambda rng: (rng.random((13, 17)), rng.random((13, 17)) < 0.1, 2e-3),
    mandelbrot: lambda rng: (np.linspace(-1.93, 0.61, 17), np.linspace(-1.13, 1.09, 13), 12),
    spectral_vorticity_step: lambda rng: (rng.normal(size=(14, 20)), 0.01, 0.05),
}
