// Push: mark the far end of every arc of the frontier. Nothing waits for an atomic's result; collect finds what is new.

fn visit(found: Neighbours) {
    let fresh = bits_of(found.nodes) & found.followed & ~marked_bits(mark_index(SETTLED, 0u), found.nodes);
    let words = found.nodes >> vec4(5u);
    if fresh.x != 0u { atomicOr(&seen[words.x], fresh.x); }
    if fresh.y != 0u { atomicOr(&seen[words.y], fresh.y); }
    if fresh.z != 0u { atomicOr(&seen[words.z], fresh.z); }
    if fresh.w != 0u { atomicOr(&seen[words.w], fresh.w); }
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    if !takes_turn(PUSH, id.x == 0u) { return; }
    visit_work(id.x, 256u * grid.x);
    report_cut_loops();
}
