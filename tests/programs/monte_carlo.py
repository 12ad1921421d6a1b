"""Monte Carlo methods: option pricing, the Ising model, pi from a hash and a bootstrap."""

from numpy import (
    arange,
    array,
    count_nonzero,
    cumsum,
    empty,
    exp,
    float64,
    indices,
    log,
    maximum,
    median,
    percentile,
    roll,
    sqrt,
    uint64,
    vstack,
)
from numpy.random import default_rng
from scipy.special import erf


def normal_cdf(x):
    return 0.5 * (1 + erf(x / sqrt(2)))


def black_scholes(spot, strike, rate, vol, maturity):
    d1 = (log(spot / strike) + (rate + vol**2 / 2) * maturity) / (vol * sqrt(maturity))
    d2 = d1 - vol * sqrt(maturity)
    return spot * normal_cdf(d1) - strike * exp(-rate * maturity) * normal_cdf(d2)


def option_prices(spot, strikes, rate, vol, maturity, seed, pairs=251, steps=12):
    rng = default_rng(seed)
    dt = maturity / steps
    z = rng.standard_normal((pairs, steps))
    z = vstack([z, -z])  # antithetic variates
    paths = spot * exp(cumsum((rate - 0.5 * vol**2) * dt + vol * sqrt(dt) * z, axis=1))
    discount = exp(-rate * maturity)
    european = discount * maximum(paths[:, -1:] - strikes, 0).mean(axis=0)
    asian = discount * (paths.mean(axis=1, keepdims=True) - strikes).clip(min=0).mean(axis=0)
    return european, asian, black_scholes(spot, strikes, rate, vol, maturity)


def ising(spins, beta, uniforms):
    """Checkerboard Metropolis, one sweep for each plane of uniform random numbers."""
    black = indices(spins.shape).sum(axis=0) % 2 == 0
    magnetisation = []
    for draw in uniforms:
        for colour in (black, ~black):
            field = sum(roll(spins, shift, axis) for shift in (1, -1) for axis in (0, 1))
            cost = 2 * spins * field
            flip = colour & ((cost <= 0) | (draw < exp(-beta * cost)))
            spins[flip] *= -1
        magnetisation.append(spins.mean())
    energy = -(spins * (roll(spins, 1, 0) + roll(spins, 1, 1))).sum()
    return array(magnetisation), energy / spins.size


def next_uniform(state):
    """Advance each stream's LCG in place and scramble it into a number in [0, 1)."""
    state *= uint64(6364136223846793005)
    state += uint64(1442695040888963407)
    bits = state ^ (state >> uint64(29))
    bits *= uint64(0xBF58476D1CE4E5B9)
    return (bits >> uint64(40)).astype(float64) / 2**24


def estimate_pi(seed, streams, rounds):
    state = arange(streams, dtype=uint64) * uint64(0x9E3779B97F4A7C15) + uint64(seed)
    hits = 0
    for _ in range(rounds):
        x = next_uniform(state)
        y = next_uniform(state)
        hits += count_nonzero(x * x + y * y < 1.0)
    return 4 * hits / (streams * rounds), state


def bootstrap(treated, control, resamples, seed):
    """A confidence interval for the difference between two medians."""
    rng = default_rng(seed)
    medians = empty((2, resamples))
    for g, group in enumerate([treated, control]):
        picks = rng.integers(len(group), size=(resamples, len(group)))
        medians[g] = median(group[picks], axis=1)
    effect = medians[0] - medians[1]
    low, high = percentile(effect, [2.5, 97.5])
    return {"effect": median(treated) - median(control), "error": effect.std(ddof=1), "low": low, "high": high}


def ising_arguments(rng):
    # The draws lie on a coarse grid, well clear of the two acceptance thresholds.
    uniforms = (rng.integers(0, 100, (8, 14, 18)) + 0.5) / 100
    return rng.choice([-1, 1], size=(14, 18)), 0.4, uniforms


PROGRAMS = {
    option_prices: lambda rng: (100.0, rng.uniform(85, 115, 7), 0.03, 0.25, 1.5, 2024),
    ising: ising_arguments,
    estimate_pi: lambda rng: (int(rng.integers(1, 2**31)), 101, 9),
    bootstrap: lambda rng: (rng.normal(6, 1, 23), rng.normal(4, 1, 18), 199, 7),
}
