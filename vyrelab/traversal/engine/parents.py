"""Predecessors on an adapter, from the levels of a search."""

import numpy as np

from vyrelab.runtime.backend import Backend
from vyrelab.traversal.engine.moves import by_table, move_table
from vyrelab.traversal.engine.resident import resident, zeros
from vyrelab.traversal.product import Product
from vyrelab.traversal.query import Levels


def parents_of(product: Product, levels: Levels, backend: Backend) -> Levels:
    if not product.graph.edge_count:
        return np.full(len(levels), -1, np.int32)
    if len(product.avoid):
        levels = levels.copy()
        levels[product.avoid] |= np.int32(-(1 << 31))
    table = np.append(np.array([product.state_count, product.stride], np.uint32), move_table(product))
    memory = [backend.upload(table), backend.upload(levels), zeros(backend, len(levels))]
    graph = resident(backend, product)
    graph.for_each_arc(("moves", "parents"), "rrw", memory, product.state_count, BY_TABLE=by_table(product))
    inverted = backend.download(memory[-1], np.int32, len(levels))
    return np.invert(inverted, out=inverted)
