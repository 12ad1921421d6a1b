import pytest

from vyrelab.traversal.readers import read_graph


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as a file."""

    def read(content, name="graph.txt", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_graph(path, **options)

    return read


@pytest.fixture
def edges(read):
    return lambda *arguments, **options: set(read(*arguments, **options).to_pandas().itertuples(False, None))
