"""Graphviz's layout differs between its releases, so pictures are left out of nbval's comparison.

The text and the tables around them, and their descriptions, are compared.
"""

LAYOUT = {r"data:image/[^\"]*": "PICTURE"}


def pytest_collectstart(collector):
    if hasattr(collector, "sanitize_patterns"):
        collector.sanitize_patterns.update(LAYOUT)
