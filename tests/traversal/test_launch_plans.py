import numpy as np
import pytest
from scipy.sparse import csgraph

from tests.running import run_kernel
from vyrelab.errors import InputError, InputTypeError, OutOfRangeError
from vyrelab.frontend.builder import GraphBuilder
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.program import Kernel
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.vyre.launch_plans import plan_forward_or_changed, plan_persistent_bfs


def graph_of(n, m, seed=0):
    """Random arcs of three kinds, a third of them from one hub."""
    rng = np.random.default_rng(seed)
    starts = np.sort(np.where(rng.random(m) < 1 / 3, n // 2, rng.integers(0, max(1, n), m)))
    return CsrGraph(
        n, np.searchsorted(starts, np.arange(n + 1)), rng.integers(0, max(1, n), m), 1 << rng.integers(0, 3, m)
    )


GRAPH, EMPTY = graph_of(300, 1000), graph_of(0, 0)
ARRAYS = GRAPH.offsets, GRAPH.targets, GRAPH.kind_masks


@pytest.mark.parametrize(
    ("n", "m", "sizes", "groups"),
    [(0, 0, (1, 1, 1, 1), 1), (32, 0, (1, 32, 33, 1), 1), (256, 9, (8, 256, 257, 9), 1), (257, 9, (9, 257, 258, 9), 2)],
)
def test_forward_layout_and_grid(n, m, sizes, groups):
    plan = plan_forward_or_changed(graph_of(n, m), 1, 4)
    assert (plan.frontier_words, plan.node_words, plan.edge_offset_words, plan.edge_storage_words) == sizes
    assert (plan.layout, plan.dispatch_grid) == ((n, m, *sizes), (groups, 1, 1))
    assert plan.to_frame().value["node_words"] == sizes[1]


@pytest.mark.parametrize(
    ("max_iters", "history", "words"), [(0, False, 1), (1, True, 1), (64, True, 64), (65, False, 1)]
)
def test_forward_changed_history(max_iters, history, words):
    plan = plan_forward_or_changed(GRAPH, 1, max_iters)
    assert (plan.uses_changed_history, plan.changed_words) == (history, words)
    assert plan.changed_slot_value(70) == (70 if history else None)
    if history:
        assert plan.changed_read_index(words - 1) == words - 1
        with pytest.raises(OutOfRangeError, match=f"below {words}, got {words}"):
            plan.changed_read_index(words)
    else:
        assert plan.changed_read_index(70) == 0


def test_forward_program_key():
    plan = plan_forward_or_changed(GRAPH, 5, 4)
    assert plan.program_key == (plan.layout, 5, 4, True)
    first, second = plan_forward_or_changed(GRAPH, 5, 100), plan_forward_or_changed(graph_of(300, 1000, 1), 5, 200)
    assert len({first.program_key, second.program_key}) == len({first.program(), second.program()}) == 1


def test_forward_static_input_key():
    plan = plan_forward_or_changed(GRAPH, 5, 4)
    key = plan.static_input_key(*ARRAYS)
    assert key[:3] == (plan.program_key, 301, 1000)
    assert {key} == {plan.static_input_key(*(array.tolist() for array in ARRAYS))}
    for position in range(3):
        before, array, after = ARRAYS[:position], ARRAYS[position], ARRAYS[position + 1 :]
        assert plan.static_input_key(*before, np.r_[array[:-1], array[-1] + 1], *after) != key
        for wrong in array[:-1], []:
            with pytest.raises(InputError, match=f"got {len(wrong)}"):
                plan.static_input_key(*before, wrong, *after)


def test_empty_offsets_and_fingerprints_that_never_change():
    plan = plan_forward_or_changed(graph_of(3, 0), 1, 4)
    assert plan.static_input_key([], [], []) == plan.static_input_key([0] * 4, [], [])
    assert plan.static_input_key([], [], [])[3:] == (
        0xD0A66A65C7528968,
        *[0x48B2C92616FC193D] * 2,
    )  # XXH3 of 16 and 4 zeros


@pytest.mark.parametrize(("n", "m", "words", "groups"), [(0, 0, 0, 1), (33, 0, 2, 1), (257, 9, 9, 2)])
def test_persistent_layouts_grids_and_shapes(n, m, words, groups):
    single, batch, none = (plan_persistent_bfs(graph_of(n, m), 1, 4, queries) for queries in (None, 3, 0))
    assert (single.frontier_words,) == single.frontier_layout == (words,)
    assert (batch.words_per_query, batch.query_count, batch.total_words) == batch.batch_layout == (words, 3, 3 * words)
    assert [plan.dispatch_grid for plan in (single, batch, none)] == [(groups, 1, 1), (groups, 3, 1), (1, 1, 1)]
    assert single.program_shape == batch.program_shape == (n, max(1, m))


def test_persistent_keys():
    single, batch = plan_persistent_bfs(GRAPH, 5, 4), plan_persistent_bfs(GRAPH, 5, 4, 1)
    assert single.cache_key(7, 3) == (7, 300, 1000, 10, 1, 5, 4, 3, "single")
    assert batch.cache_key(7, {"subgroup"}) in {(7, 300, 1000, 10, 1, 5, 4, frozenset({"subgroup"}), "batch")}
    assert single.program_cache_key(3)[1:] == single.cache_key(7, 3)[1:]
    assert single.program_cache_key(3) == plan_persistent_bfs(graph_of(300, 1000, 1), 5, 4).program_cache_key(3)
    others = plan_persistent_bfs(GRAPH, 1, 9), batch, plan_persistent_bfs(graph_of(300, 999), 5, 4)
    assert [plan.program_cache_key(3)[0] == single.program_cache_key(3)[0] for plan in others] == [True, False, False]


def test_refusals():
    with pytest.raises(InputError, match="allow_mask"):
        plan_persistent_bfs(GRAPH, 2**32, 1)
    with pytest.raises(InputError, match="max_iters"):
        plan_forward_or_changed(GRAPH, 1, -1)
    with pytest.raises(InputTypeError, match="CsrGraph"):
        plan_forward_or_changed([], 1, 1)
    with pytest.raises(InputError, match="'edge_targets' twice"):
        plan_persistent_bfs(GRAPH, 1, 1).program("a", "edge_targets")


def run(program, grid, device, graph=GRAPH, **given):
    given |= {"edge_offsets": graph.offsets, "edge_targets": graph.targets, "edge_kind_mask": graph.kind_masks}
    memory = {
        buffer.name: np.zeros(buffer.count, np.uint32) for buffer in program.buffers if buffer.access != "scratch"
    }
    for name, array in given.items():
        memory[name][: len(array)] = array
    return run_kernel(Kernel(program, grid), device, memory)


def within(steps, source):
    distances = csgraph.shortest_path(GRAPH.to_scipy(allow_mask=5), unweighted=True, indices=source)
    return np.packbits(np.pad(distances <= steps, (0, 20)), bitorder="little").view(np.uint32)


@pytest.mark.parametrize("max_iters", [0, 2])
def test_the_persistent_programs_run_level_by_level(device, max_iters):
    sources = [150, 299, int(np.argmin(np.diff(GRAPH.offsets)))]
    plan = plan_persistent_bfs(GRAPH, 5, max_iters)
    found = run(plan.program("found", "seeds"), plan.dispatch_grid, device, found=within(0, 150))
    assert found["seeds"].tolist() == within(max_iters, 150).tolist()
    plan = plan_persistent_bfs(GRAPH, 5, max_iters, 3)
    seeds, wanted = (np.array([within(steps, source) for source in sources]) for steps in (0, max_iters))
    found = run(plan.program("a", "b", "c"), plan.dispatch_grid, device, a=seeds.ravel())
    assert found["b"].tolist() == wanted.ravel().tolist()
    assert found["c"].tolist() == (wanted != seeds).any(axis=1).tolist()


@pytest.mark.parametrize("max_iters", [30, 100])
def test_forward_passes_reach_the_fixpoint(device, max_iters):
    plan = plan_forward_or_changed(GRAPH, 5, max_iters)
    program, frontier = plan.program(), within(0, 150)
    for iteration in range(max_iters):
        slot = {"changed_slot": [plan.changed_slot_value(iteration)]} if plan.uses_changed_history else {}
        found = run(program, plan.dispatch_grid, device, frontier=frontier, **slot)
        changed = found["changed"][plan.changed_read_index(iteration)]
        assert changed == (found["frontier"] != frontier).any()
        frontier = found["frontier"]
        if not changed:
            break
    assert frontier.tolist() == within(300, 150).tolist()


def test_programs_with_nothing_to_do(device):
    for graph, queries in (EMPTY, 2), (GRAPH, 0):
        plan = plan_persistent_bfs(graph, 1, 10**9, queries)
        assert not run(plan.program(), plan.dispatch_grid, device, graph, frontier_in=[1])["frontier_out"].any()
    plan = plan_forward_or_changed(EMPTY, 1, 0)
    assert not run(plan.program(), plan.dispatch_grid, device, EMPTY)["changed"].any()


def test_a_program_takes_its_place_in_a_graph():
    plan, builder = plan_persistent_bfs(GRAPH, 5, 3), GraphBuilder()
    program = plan.program()
    inputs = {b.name: builder.input(b.name, b.dtype, b.count) for b in program.buffers if b.access == "read"}
    builder.add(program, inputs, {"frontier_out": builder.output("reached", "u32", 10)}, grid=plan.dispatch_grid)
    assert list(inputs) == ["frontier_in", "edge_offsets", "edge_targets", "edge_kind_mask"]
    assert ProgramGraph.from_dict(builder.build().to_dict()).nodes[0].program == program
