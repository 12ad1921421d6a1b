"""Spreading a batch of searches over the workers of a dask.distributed client."""

import os
from collections.abc import Callable, Generator, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd

from vyrelab.errors import InputTypeError, MissingPackageError
from vyrelab.ir.index import ceil_div
from vyrelab.runtime.devices import Device, DeviceLike, described, devices, found_again, own_gpu
from vyrelab.traversal.chunks import Answers, Queries, Table
from vyrelab.traversal.csr import CsrGraph, graph_of
from vyrelab.traversal.engine.batch import MOST_QUERIES
from vyrelab.traversal.query import Query

Answer = Callable[[Query, Queries, Table, DeviceLike], Iterator[tuple[int, Answers]]]

# The workers hold a graph for as long as its future lives here, and that is as long as the graph does.
_SENT: WeakKeyDictionary[CsrGraph, dict[str, Any]] = WeakKeyDictionary()


def spread(
    client: Any, answer: Answer, shared: Query, queries: Queries, table: Table, device: DeviceLike
) -> Generator[tuple[int, Answers]]:
    """What `answer` would yield, from the workers, in the order in which they finish."""
    try:
        import distributed
    except ImportError:
        raise MissingPackageError("client= needs dask.distributed.", 'Run `pip install "vyrelab[dask]"`.') from None
    if not isinstance(client, distributed.Client):
        cause = f"Expected a dask.distributed Client, got {type(client).__name__}."
        raise InputTypeError(cause, "Pass Client(cluster), or no client.")
    graph = _send(client, shared.original)
    workers = sorted(client.nthreads())
    options = {name: value for name, value in vars(shared).items() if name != "original"}
    wanted = described(device) if isinstance(device, Device) else device
    step = min(MOST_QUERIES, ceil_div(len(queries), max(1, len(workers))))

    def job(graph: CsrGraph, first: int, chunk: Queries) -> list[tuple[int, Answers]]:
        parts = list(answer(Query(graph, **options), chunk, table, _worker_device(wanted, workers)))
        for _, part in parts:
            part.devices = [described(each) for each in part.devices]
        return [(first + at, part) for at, part in parts]

    firsts = range(0, len(queries), step)
    futures = [client.submit(job, graph, first, queries.part(first, step), pure=False) for first in firsts]
    try:
        for future in distributed.as_completed(futures):
            yield from future.result()
            future.release()
    finally:
        client.cancel(futures)


def _send(client: Any, graph: CsrGraph) -> Any:
    sent = _SENT.setdefault(graph, {})
    if client.id not in sent or sent[client.id].status != "finished":
        nameless = graph_of(graph._parts._replace(labels=pd.RangeIndex(graph.node_count)))
        sent[client.id] = client.scatter(nameless, broadcast=True, hash=False)
    return sent[client.id]


def _worker_device(wanted: DeviceLike, workers: list[str]) -> DeviceLike:
    import distributed

    if isinstance(wanted, Device):
        return found_again(wanted) or wanted.name
    if wanted is None and not os.environ.get("VYRELAB_DEVICE"):
        return own_gpu(devices(), distributed.get_worker().address, workers)
    return wanted
