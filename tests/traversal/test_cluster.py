from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

from vyrelab.errors import InputTypeError, UnknownNameError
from vyrelab.runtime.devices import REFERENCE, own_gpu
from vyrelab.traversal.batch import bfs_batch
from vyrelab.traversal.generators import kronecker_graph


@pytest.fixture(scope="module")
def client(require):
    require(find_spec("distributed"), "dask.distributed is not installed")
    from distributed import Client, LocalCluster

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        yield client


def test_workers_give_the_same_answers_and_get_the_graph_once(client, device, monkeypatch):
    graph, scatter, sent = kronecker_graph(7, directed=True, kinds=3), client.scatter, []
    monkeypatch.setattr(client, "scatter", lambda data, **options: sent.append(data) or scatter(data, **options))
    queries = [*range(100), {"sources": [1, 2], "allow": 0, "avoid": 3}]
    for options in {"direction": "in"}, {"targets": [9, 4]}:
        here = bfs_batch(graph, queries, True, device="reference", **options)
        there = bfs_batch(graph, queries, True, device=device, client=client, **options)
        assert there.to_frame().equals(here.to_frame())
        np.testing.assert_array_equal(there.levels, here.levels)
        assert [str(each) for each in there.devices] == [str(device)]
    assert len(sent) == 1


def test_refusals(client):
    with pytest.raises(InputTypeError, match="Client"):
        bfs_batch(kronecker_graph(3), [0], client="a cluster")
    with pytest.raises(UnknownNameError, match="abacus"):
        bfs_batch(kronecker_graph(3), [0], client=client, device="abacus")


def test_the_workers_of_a_machine_take_different_gpus():
    first, second = (replace(REFERENCE, name=name, kind="gpu", backend="Vulkan") for name in "12")
    found = [first, second, replace(first, backend="OpenGL"), REFERENCE]
    workers = ["tcp://a:1", "tcp://b:1", "tcp://b:2", "tcp://b:3"]
    assert [own_gpu(found, worker, workers) for worker in workers] == [first, first, second, first]
    assert own_gpu(found[1:], workers[0], workers) is None
