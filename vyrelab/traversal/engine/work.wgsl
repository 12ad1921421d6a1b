// Walking the work list, for push and narrow. Each brings its own `visit`.

@group(0) @binding(6) var<storage, read> work: array<u32>;

fn visit_quad(quad: u32) {
    visit(neighbours((quad >> 2u) + QUAD, QUAD <= vec4(quad & 3u)));
}

fn visit_work(invocation: u32, invocations: u32) {
    let frontier = state.frontiers[state.current];
    for (var quad = invocation; quad < frontier.quads; quad += invocations) { visit_quad(work[quad]); }
    // 32 invocations take a piece. They count from the far end, where they are least likely to have had a quad.
    for (var piece = (invocations - 1u - invocation) / 32u; piece < frontier.pieces; piece += invocations / 32u) {
        let at = piece_index(piece);
        let arcs = work[at] + invocation % 32u + 32u * QUAD;
        visit(neighbours(arcs, arcs < vec4(work[at + 1u])));
    }
}
