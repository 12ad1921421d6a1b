"""Which edges the greedy planner tries first, and which last."""

from itertools import combinations

from vyrelab.codegen.footprint import result_of
from vyrelab.codegen.placement import kernel_kind
from vyrelab.ir.dataflow import Edge
from vyrelab.ir.graph import ProgramGraph

NEAR_REDUCTIONS = 4  # a node stops collecting the kinds of reduction on one side of it once it has so many
LONGEST_OPEN = 32  # nodes and pending reads, past which an epilogue is not expected to narrow to one value again
SLIGHT = 16  # an operation is slight if the graph's largest visits so many times its points


def consumers_first(graph: ProgramGraph) -> list[Edge]:
    """The edges with consumers first, so that a value meets all of its readers at once.

    Of those, the first are on the way from a reduction to a like one, which could share its pass; then the nearest.
    """
    edges = sorted(graph.edges)
    own = [(op.layout, op.size) if (op := node.op) and op.kind == "reduce" else None for node in graph.nodes]
    is_map = [node.op is not None and node.op.kind == "map" for node in graph.nodes]
    before, after = ([{each} - {None} for each in own] for _ in range(2))
    for a, b, _ in edges:
        if is_map[b] and len(before[b]) < NEAR_REDUCTIONS:
            before[b] |= before[a]
    for a, b, _ in reversed(edges):
        if is_map[a] and len(after[a]) < NEAR_REDUCTIONS:
            after[a] |= after[b]
    return sorted(edges, key=lambda e: (-e.producer, before[e.producer].isdisjoint(after[e.consumer]), e.consumer))


def neighbours(graph: ProgramGraph) -> list[tuple[int, int]]:
    """The pairs of nodes that might gain by sharing a kernel: the ends of an edge, then the readers of one value."""
    readers = (pair for each in graph.flow.consumers.values() for pair in combinations(each, 2))
    return list(dict.fromkeys([*(edge[:2] for edge in graph.edges), *readers]))


def trailing_nodes(graph: ProgramGraph) -> set[int]:
    """The slight elementwise nodes that lead only to their like.

    Fusing them saves only a dispatch, and their results take up buffers that a merge of large arrays may need.
    """
    largest, found = max((node.op.size for node in graph.nodes if node.op), default=0), set[int]()
    for position, node in reversed(list(enumerate(graph.nodes))):
        is_slight = node.op and node.op.kind == "map" and node.op.size * SLIGHT <= largest
        if is_slight and all(found.issuperset(graph.flow.consumers[name]) for name in node.outputs.values()):
            found.add(position)
    return found


def epilogue_edges(graph: ProgramGraph) -> list[Edge]:
    """The edges, in order, that join a product to the elementwise work between it and another product.

    After the first, that work is done once. Before the second, it would be done again by each block that loads it.
    """
    kinds = [node.op and kernel_kind(node.op) for node in graph.nodes]
    feeding = set[int]()
    for a, b, _ in sorted(graph.edges, reverse=True):
        if kinds[a] == "map" and (kinds[b] == "matmul" or b in feeding):
            feeding.add(a)
    home: dict[int, int] = {}
    for product in (position for position in reversed(range(len(kinds))) if kinds[position] == "matmul"):
        taken = _epilogue(graph, product, feeding)
        feeding.difference_update(taken)
        home |= dict.fromkeys(taken, product)
    inside = (edge for edge in graph.edges if home.get(edge.consumer, -1) == home.get(edge.producer))
    return sorted(inside, key=lambda edge: edge.consumer)


def _epilogue(graph: ProgramGraph, product: int, free: set[int]) -> list[int]:
    """The product, and the most `free` nodes after it that leave one value to be stored, no larger than its own."""
    flow, own = graph.flow, graph.flow.named[result_of(graph.nodes[product])]
    nodes, length, wanted = [product], 1, {(reader, own.name) for reader in flow.consumers[own.name]}
    while wanted and len(wanted) + len(nodes) - length < LONGEST_OPEN and (position := min(wanted)[0]) in free:
        if (value := flow.named[result_of(graph.nodes[position])]).count != own.count:
            break
        nodes.append(position)
        wanted = {read for read in wanted if read[0] != position}
        if not wanted and value.nbytes <= own.nbytes:
            length = len(nodes)
        wanted |= {(reader, value.name) for reader in flow.consumers[value.name]}
    return nodes[:length]
