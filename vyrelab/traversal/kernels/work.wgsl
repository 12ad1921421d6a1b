// Walking the work list, for push and narrow. Each brings its own `visit`.

@group(0) @binding(6) var<storage, read> work: array<u32>;

fn visit_quad(quad: u32) {
    let start = quad >> 2u;
    visit(neighbours(start + QUAD, start + (quad & 3u) + 1u));
}

// An invocation takes a quad, and 32 neighbouring invocations take a piece.
fn visit_work(invocation: u32, invocations: u32) {
    let frontier = state.frontiers[state.current];
    let last = state.query.work_words - 2u;
    for (var quad = invocation; quad < frontier.quads; quad += invocations) { visit_quad(work[quad]); }
    for (var piece = (invocations - 1u - invocation) / 32u; piece < frontier.pieces; piece += invocations / 32u) {
        let end = work[last - 2u * piece + 1u];
        for (var arc = work[last - 2u * piece] + invocation % 32u; arc < end; arc += 128u) {
            visit(neighbours(arc + 32u * QUAD, end));
        }
    }
}
