// Clear: no node has a level, and every bitset is empty.

alias Counter = u32;

@group(0) @binding(1) var<storage, read_write> seen: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read_write> marks: array<vec4<u32>>;
@group(0) @binding(3) var<storage, read_write> levels: array<vec4<u32>>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let stride = 256u * grid.x;
    for (var at = id.x; at < arrayLength(&seen); at += stride) { seen[at] = vec4(0u); }
    for (var at = id.x; at < arrayLength(&marks); at += stride) { marks[at] = vec4(0u); }
    for (var at = id.x; at < arrayLength(&levels); at += stride) { levels[at] = vec4(NONE); }
    if loops_were_cut(state.query.two) { state.cut = 1u; }
}
