"""Plain solvers for patterns and matched calls. They share no code with the library, nor its methods.

An edge is (source, target, kind, site), and a hop is an edge as it is taken: (start, end, kind, site, backward).
"""

from collections import defaultdict
from functools import cache

from vyrelab.traversal.csr import CsrGraph

EMPTY = ("then",)


def graph_of(edges, count, directed=True):
    sources, targets, kinds, sites = zip(*edges, strict=True)
    return CsrGraph.from_edges(sources, targets, kinds, directed, nodes=range(count), sites=sites)


def hops_of(edges, allow=None, avoid=(), **_):
    """Every hop that the options leave, in both directions."""
    edges = [edge for edge in edges if allow is None or edge[2] in allow]
    hops = [(a, b, *rest, False) for a, b, *rest in edges] + [(b, a, *rest, True) for a, b, *rest in edges]
    return [hop for hop in hops if hop[0] not in avoid]


def levels_by(successors, starts, accepts):
    """The level of each node, from a search over pairs of a node and anything."""
    seen, frontier, levels, level = set(starts), set(starts), {}, 0
    while frontier:
        for node, rest in frontier:
            if accepts(rest):
                levels.setdefault(node, level)
        frontier = {after for before in frontier for after in successors(*before)} - seen
        seen, level = seen | frontier, level + 1
    return levels


# Patterns are trees, and are matched by Antimirov's derivatives.


def random_pattern(random, kinds, depth=3):
    choice = random.integers(8) if depth else 0
    if choice < 2:
        return ("kind", None if random.random() < 0.1 else kinds[random.integers(len(kinds))], False)
    parts = [random_pattern(random, kinds, depth - 1) for _ in range(random.integers(2, 4))]
    if choice < 5:
        return ("or" if choice == 2 else "then", *parts)
    return (str(random.choice(["*", "*", "+", "?", "^"])), parts[0])


def written(tree, binding=0):
    """With no more brackets than the order of the signs needs."""
    sign, *parts = tree
    if sign == "kind":
        return "." if parts[0] is None else str(parts[0])
    own = {"or": 0, "then": 1, "^": 2}.get(sign, 3)
    texts = [written(part, own + 1) for part in parts]
    text = {"or": "|".join(texts), "then": " ".join(texts), "^": f"^{texts[0]}"}.get(sign, texts[0] + sign)
    return f"({text})" if own < binding else text


def _inverted(tree):
    sign, *parts = tree
    if sign == "kind":
        return (sign, parts[0], not parts[1])
    return parts[0] if sign == "^" else (sign, *map(_inverted, reversed(parts)))


def _optional(tree):
    sign, *parts = tree
    return sign != "kind" and (sign in "*?" or (any if sign == "or" else all)(map(_optional, parts)))


@cache
def _after(tree, kind, backward):
    """What may be left of a pattern after one hop. `backward` is None if the hop serves either way."""
    sign, *parts = tree
    if sign == "kind":
        return {EMPTY} if parts[0] in (None, kind) and backward in (None, parts[1]) else set()
    if sign == "^":
        return _after(_inverted(parts[0]), kind, backward)
    if sign in ("or", "?"):
        return set().union(*(_after(part, kind, backward) for part in parts))
    if not parts:
        return set()
    rest = parts[1:] if sign == "then" else [("*", parts[0])]
    found = {(*left, *rest) for left in _after(parts[0], kind, backward)}
    return found | _after(("then", *rest), kind, backward) if sign == "then" and _optional(parts[0]) else found


def pattern_levels(hops, sources, tree, direction="out", **_):
    leaving = defaultdict(list)
    for start, end, kind, _site, backward in hops:
        leaving[start].append((end, kind, None if direction == "both" else backward))

    def successors(node, left):
        return [(end, rest) for end, *symbol in leaving[node] for rest in _after(left, *symbol)]

    start = _inverted(tree) if direction == "in" else tree
    return levels_by(successors, [(source, start) for source in sources], _optional)


# Matched calls: the summaries are found by trying every call with every return until nothing changes.


def _roles(hops, direction):
    ways = {"out": [False], "in": [True], "both": [False, True]}[direction]
    signs = {("call", False): 1, ("ret", True): 1, ("ret", False): -1, ("call", True): -1}
    return [(a, b, signs.get((kind, back), 0), site) for a, b, kind, site, back in hops if back in ways]


def matched_levels(hops, sources, direction="out", **_):
    hops, level = _roles(hops, direction), defaultdict(set)
    for start, end, sign, _site in hops:
        if not sign:
            level[start].add(end)
    changed = True
    while changed:
        changed = False
        for before, entry, _, site in (hop for hop in hops if hop[2] == 1):
            inside = levels_by(lambda node, _: [(end, 0) for end in level[node]], [(entry, 0)], lambda _: True)
            afters = {end for start, end, sign, own in hops if sign == -1 and own == site and start in inside}
            changed |= not afters <= level[before]
            level[before] |= afters

    def successors(node, has_called):
        signs = (1,) if has_called else (1, -1)
        unmatched = [(end, sign == 1) for start, end, sign, _ in hops if start == node and sign in signs]
        return [(end, has_called) for end in level[node]] + unmatched

    return levels_by(successors, [(source, False) for source in sources], lambda _: True)


def matched_length(hops, direction):
    """The level that a walk gives, with a stack. It fails if the walk returns to the wrong site."""
    calls, length = [], 0
    for _, _, sign, site in _roles(hops, direction):
        if sign == -1 and calls:
            called, length = calls.pop()
            assert called == site
        elif sign == 1:
            calls.append((site, length))
        length += 1
    return length


def edges_between(edges, sources, targets, levels_of, max_iters=None, **options):
    """The edges that some walk takes. Each in turn is the only bridge to a second copy of the graph."""
    hops, found = hops_of(edges, **options), set()
    copies = [((a, copy), (b, copy), *rest) for a, b, *rest in hops for copy in (0, 1)]
    for start, end, kind, site, backward in hops:
        bridge = (start, 0), (end, 1), kind, site, backward
        levels = levels_of([*copies, bridge], [(source, 0) for source in sources], **options)
        if any(levels.get((target, 1), 1e9) <= (1e8 if max_iters is None else max_iters) for target in targets):
            found.add((end, start, kind, site) if backward else (start, end, kind, site))
    return found


def rows_of(graph):
    frame = graph.to_pandas().astype(object)
    return set(map(tuple, frame.where(frame.notna(), None).to_numpy().tolist()))


def hops_along(path):
    sites = path.sites or [None] * len(path.kinds)
    steps = zip(path, path[1:], path.kinds, sites, path.backward, strict=False)
    return [[(a, b, kind, site, back) for kind in kinds] for a, b, kinds, site, back in steps]


def expected_levels(levels, count, targets=None, max_iters=None, **_):
    """A solver's levels as a list, as far as a search with these options goes."""
    last = min(1e9 if max_iters is None else max_iters, max(levels.get(each, 1e9) for each in targets or [None]))
    return [levels[node] if levels.get(node, 2e9) <= last else -1 for node in range(count)]
