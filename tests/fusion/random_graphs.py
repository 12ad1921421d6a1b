"""Random graphs of elementwise work, reductions along either axis, transposes and products."""

import random

import numpy as np

import vyrelab as vl

UNARY = np.tanh, np.sin, np.abs, lambda a: a * 0.5, lambda a: a + 1
BINARY = np.add, np.subtract, np.multiply, np.maximum


def random_graph(seed, operations, side):
    """A graph of about so many operations on square arrays, which returns what no operation reads."""

    def fn(*arrays):
        rng, values, unread = random.Random(seed), list(arrays), {}

        def operand():
            k = rng.randrange(len(values)) if rng.random() < 0.3 else len(values) - rng.choice([1, 1, 2])
            k = next(iter(unread)) if len(unread) > 2 else k
            unread.pop(k, None)
            return values[k]

        for _ in range(operations):
            draw, a = rng.random(), operand()
            if draw < 0.25 and a.shape == arrays[0].shape:
                made = rng.choice([np.mean, np.max])(a, axis=rng.choice([0, 1, 1, None]), keepdims=True)
            elif draw < 0.29 and a.shape == arrays[0].shape:
                made = a @ arrays[1]
            elif draw < 0.55:
                made = rng.choice(UNARY)(a)
            else:
                b = operand()
                made = rng.choice(BINARY)(a, b.T if rng.random() < 0.1 else b)
            unread[len(values)] = None
            values.append(made)
        return [values[k] for k in unread]

    return vl.trace(fn, *[np.broadcast_to(np.float32(0), (side, side))] * 2)


def arrays_for(graph):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(value.shape, np.float32) / 4 for value in graph.inputs]


def kernels(plan):
    """What each kernel holds, computes again and stores."""
    return {(group.positions, tuple(node.name for node in group.recomputed), group.outputs) for group in plan.groups}
