import networkx as nx

from vyrelab.samples import stdlib_graph


def test_the_standard_library_has_edges_that_its_source_shows():
    edges = set(stdlib_graph().to_pandas().itertuples(index=False, name=None))
    assert edges >= {
        ("pydoc.tempfilepager", "os.system", "calls"),
        ("subprocess.run", "subprocess.Popen.__init__", "calls"),
        ("logging.Logger._log", "logging.Logger.handle", "calls"),
        ("json.decoder.JSONDecodeError", "builtins.ValueError", "inherits"),
        ("json", "json.decoder", "imports"),
        ("json", "json.loads", "contains"),
    }


def test_import_edges_change_what_reaches_os_system():
    graph = stdlib_graph()
    source = graph.labels.get_loc("os.system")
    counts = [len(nx.ancestors(nx.DiGraph(graph.to_scipy(allow)), source)) for allow in (None, "calls")]
    assert counts == [4406, 66]
