"""Graphviz's layout differs between its releases, so pictures are left out of nbval's comparison.

The text and the tables around them, and their descriptions, are compared. So are source lines, but not the numbers of
their cells, which nbval does not count.
"""

UNSTABLE = {r"data:image/[^\"]*": "PICTURE", r" *In\[\d+\]": "CELL"}


def pytest_collectstart(collector):
    if hasattr(collector, "sanitize_patterns"):
        collector.sanitize_patterns.update(UNSTABLE)
