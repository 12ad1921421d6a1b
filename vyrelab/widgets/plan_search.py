"""Finding the parts of a plan by name, for the canvas's search box."""

from collections.abc import Iterator

from vyrelab.fusion.plan import Plan
from vyrelab.render.fusion_graph import kernel_name


def found_in(plan: Plan, text: str) -> list[tuple[str, str]]:
    """The keys and names of the nodes, kernels, inputs and edges that have every word. Closer matches come first."""
    wanted = " ".join(text.casefold().split())

    def distance(name: str) -> int:
        name = name.casefold()
        return 0 if name.startswith(f"{wanted}:") else 1 if name.startswith(wanted) else 2 if wanted in name else 3

    found = [each for each in _parts(plan) if all(word in each[1].casefold() for word in wanted.split())]
    return sorted(found, key=lambda each: distance(each[1]))


def _parts(plan: Plan) -> Iterator[tuple[str, str]]:
    graph = plan.graph
    for position, node in enumerate(graph.nodes):
        yield f"n{position}", f"{node.name}: {node.source.text if node.source else node.kind}"
    for position, group in enumerate(plan.groups):
        yield f"k{position}", kernel_name(position, group)
        if group.plan:
            yield from (
                (f"k{position}", f"{name}, in {group.name}") for key, name in _parts(group.plan) if key[0] == "n"
            )
    for value in graph.flow.unproduced:
        for reader in graph.flow.consumers[value.name][:1]:
            yield f"n{reader}", f"{value}, read by {graph.nodes[reader].name}"
    for position, each in enumerate(plan.decisions):
        yield f"e{position}", f"{each.producer} → {each.consumer}: {each.code or 'fused'}"
