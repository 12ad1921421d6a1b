// Seed: turn the query's lists of sources, avoided nodes and targets into bits.

alias Counter = u32;

@group(0) @binding(1) var<storage, read_write> seen: array<atomic<u32>>;
@group(0) @binding(2) var<storage, read_write> marks: array<atomic<u32>>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let query = state.query;
    let at = id.x + 256u * grid.x * id.y;
    if at >= query.seed_count + query.avoid_count + query.target_count { return; }
    let node = state.lists[query.table_words + at];
    let bit = 1u << (node & 31u);
    if at < query.seed_count {
        atomicOr(&seen[node >> 5u], bit);
    } else {
        let bitset = select(WANTED, AVOIDED, at < query.seed_count + query.avoid_count);
        atomicOr(&marks[mark_index(bitset, node >> 5u)], bit);
    }
}
