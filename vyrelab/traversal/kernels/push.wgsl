// Push: mark the far end of every arc of the frontier. Nothing waits for an atomic's result; collect finds what is new.

fn unseen(node: u32, bit: u32) -> u32 {
    if bit == 0u { return 0u; }
    return bit & ~atomicLoad(&seen[node >> 5u]);
}

fn visit(found: Neighbours) {
    var fresh = bits_of(found.nodes) & found.followed;
    if (PUSH_CHECK & 1u) != 0u { fresh &= ~marked_bits(SETTLED, found.nodes); }
    if (PUSH_CHECK & 2u) != 0u {
        let n = found.nodes;
        fresh = vec4(unseen(n.x, fresh.x), unseen(n.y, fresh.y), unseen(n.z, fresh.z), unseen(n.w, fresh.w));
    }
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
