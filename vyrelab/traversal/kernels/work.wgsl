// Walking the work list, for push and narrow. Each brings its own `visit`.

@group(0) @binding(6) var<storage, read> work: array<u32>;

// Each run of 32 invocations takes 32 quads. An invocation takes the same arc of four of them, rather than the four
// arcs of one, so that neighbouring invocations read neighbouring memory.
fn quads_for(invocation: u32) -> vec4<u32> {
    if !LANE_PER_ARC { return vec4(invocation); }
    return invocation / 32u * 32u + invocation % 32u / 4u + 8u * QUAD;
}

fn visit_quads(quads: vec4<u32>, exist: vec4<bool>, invocation: u32) {
    let arc = select(QUAD, vec4(invocation % 4u), LANE_PER_ARC);
    visit(neighbours((quads >> vec4(2u)) + arc, exist & (arc <= (quads & vec4(3u)))));
}

fn visit_work(invocation: u32, invocations: u32) {
    let frontier = state.frontiers[state.current];
    for (var at = quads_for(invocation); at.x < frontier.quads; at += invocations) {
        let safe = min(at, vec4(frontier.quads - 1u));
        visit_quads(vec4(work[safe.x], work[safe.y], work[safe.z], work[safe.w]), at == safe, invocation);
    }
    // 32 invocations take a piece. They count from the far end, where they are least likely to have had quads.
    let last = state.query.work_words - 2u;
    for (var piece = (invocations - 1u - invocation) / 32u; piece < frontier.pieces; piece += invocations / 32u) {
        let end = work[last - 2u * piece + 1u];
        for (var arc = work[last - 2u * piece] + invocation % 32u; arc < end; arc += 128u) {
            let arcs = arc + 32u * QUAD;
            visit(neighbours(arcs, arcs < vec4(end)));
        }
    }
}
