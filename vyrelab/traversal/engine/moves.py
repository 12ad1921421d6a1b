"""The table of moves that moves.wgsl reads."""

import numpy as np

from vyrelab.traversal.arcs import Words
from vyrelab.traversal.engine.resident import bit_words
from vyrelab.traversal.product import Product


def by_table(product: Product) -> bool:
    """Whether its moves allow classes by a bitset, as the graph has too many kinds for a mask."""
    return not isinstance(product.moves[0].allowed, int)


def move_table(product: Product) -> Words:
    first_move = 4 * product.state_count
    bitsets = [bit_words(move.allowed) for move in product.moves if not isinstance(move.allowed, int)]
    first_bitset = first_move + 4 * len(product.moves)
    ways: list[tuple[list[int], list[int]]] = [([], []) for _ in range(product.state_count)]
    states_before = [0] * product.state_count
    for number, (before, after, allowed) in enumerate(product.moves):
        word = allowed if isinstance(allowed, int) else first_bitset + number * len(bitsets[0])
        ways[before][0].extend((after * product.stride, word))
        ways[after][1].extend((before * product.stride, word))
        states_before[after] |= 1 << before % 32
    header, moves = list[int](), list[int]()
    for (out, into), bits in zip(ways, states_before, strict=True):
        at = first_move + len(moves)
        header += at, at + len(out), at + len(out) + len(into), bits
        moves += out + into
    return np.concatenate([np.array(header + moves, np.uint32), *bitsets])
