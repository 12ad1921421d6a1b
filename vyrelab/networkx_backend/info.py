"""What the backend offers. NetworkX reads this in the middle of its own import, so nothing may be imported here."""

FUNCTIONS = (
    "all_pairs_shortest_path_length",
    "ancestors",
    "average_shortest_path_length",
    "bfs_layers",
    "bidirectional_shortest_path",
    "center",
    "closeness_centrality",
    "descendants",
    "descendants_at_distance",
    "diameter",
    "eccentricity",
    "ego_graph",
    "harmonic_centrality",
    "has_path",
    "periphery",
    "radius",
    "shortest_path_length",
    "single_source_shortest_path_length",
    "single_target_shortest_path_length",
)


def describe() -> dict[str, object]:
    return {
        "backend_name": "vyrelab",
        "project": "vyrelab",
        "package": "vyrelab",
        "short_summary": "Breadth-first search on any GPU that wgpu reaches, without weights.",
        "default_config": {"device": None},
        "functions": {name: {} for name in FUNCTIONS},
    }
