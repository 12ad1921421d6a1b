// Walking the work list, for push and narrow. Each brings its own `visit`.

@group(0) @binding(6) var<storage, read> work: array<u32>;

// Four arcs of the state that the arc `first` is in.
fn visit_arcs(first: u32, arcs: vec4<u32>, exist: vec4<bool>) {
    if STATES {
        let of_state = first / state.query.arc_count;
        let moves = moves_out(of_state);
        let loaded = load_arcs(arcs - of_state * state.query.arc_count, exist);
        for (var at = moves.first; at < moves.end; at += 2u) { visit(neighbours(loaded, move_at(at))); }
    } else {
        visit(neighbours(load_arcs(arcs, exist), only_move()));
    }
}

fn visit_quad(quad: u32) {
    visit_arcs(quad >> 2u, (quad >> 2u) + QUAD, QUAD <= vec4(quad & 3u));
}

fn visit_work(invocation: u32, invocations: u32) {
    let frontier = state.frontiers[state.current];
    for (var quad = invocation; quad < frontier.quads; quad += invocations) { visit_quad(work[quad]); }
    // 32 invocations take a piece. They count from the far end, where they are least likely to have had a quad.
    for (var piece = (invocations - 1u - invocation) / 32u; piece < frontier.pieces; piece += invocations / 32u) {
        let at = piece_index(piece);
        let arcs = work[at] + invocation % 32u + 32u * QUAD;
        visit_arcs(work[at], arcs, arcs < vec4(work[at + 1u]));
    }
}
