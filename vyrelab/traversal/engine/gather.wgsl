// Gather: LANES invocations take a span of in-arcs, each for 128 queries, and stop once those have all arrived.

alias Counter = u32;

@group(0) @binding(1) var<storage, read> seen: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read_write> next: array<atomic<u32>>;
@group(0) @binding(3) var<storage, read> changed: array<u32>;
@group(0) @binding(4) var<storage, read> blocked: array<vec4<u32>>;
@group(0) @binding(5) var<storage, read> offsets: array<u32>;
@group(0) @binding(6) var<storage, read> targets: array<u32>;
@group(0) @binding(7) var<storage, read> classes: array<u32>;

fn listed(at: u32) -> u32 {
    return batch.permits[at / 4u][at % 4u];
}

fn permitted(arc: u32, lane: u32) -> vec4<u32> {
    if BY_TABLE { return batch.permits[class_of(arc) * LANES + lane]; }
    var queries = vec4(0u);
    for (var kinds = class_of(arc); kinds != 0u; kinds &= kinds - 1u) {
        queries |= batch.permits[firstTrailingBit(kinds) * LANES + lane];
    }
    return queries;
}

// The queries that cross `arc`, from the node with this row.
fn crossing(arc: u32, row: u32, lane: u32, along: Move) -> vec4<u32> {
    var queries = seen[row * LANES + lane];
    if HAS_AVOID { queries &= ~blocked[row * LANES + lane]; }
    if STATES {
        queries &= vec4(allows(along, class_of(arc)));
    } else if FILTERS {
        queries &= permitted(arc, lane);
    }
    return queries;
}

// Of the `awaited` queries, those that no arc of the span brings by this move.
fn still_missing(awaited: vec4<u32>, span: Span, lane: u32, along: Move) -> vec4<u32> {
    var missing = awaited;
    for (var arc = span.start; arc < span.end && any(missing != vec4(0u)); arc += 4u) {
        let arcs = min(arc + QUAD, vec4(span.end - 1u));
        let nodes = along.first_place + targets_of(arcs);
        let at = nodes >> vec4(5u);
        let grew = (vec4(changed[at.x], changed[at.y], changed[at.z], changed[at.w]) & bits_of(nodes)) != vec4(0u);
        if !any(grew) { continue; }
        let rows = select(vec4(batch.place_count), nodes, grew); // the row of zeros, so that the loads need no branch
        missing &= ~(crossing(arcs.x, rows.x, lane, along) | crossing(arcs.y, rows.y, lane, along)
            | crossing(arcs.z, rows.z, lane, along) | crossing(arcs.w, rows.w, lane, along));
    }
    return missing;
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let of_state = id.z;
    let invocation = id.x + 256u * grid.x * id.y;
    let lane = invocation % LANES;
    let node_count = batch.node_count;
    if all(id == vec3(0u)) { atomicStore(&next[batch.place_count * WORDS], batch.level); }
    if invocation / LANES >= batch.span_count { return; }
    let span = span_of(invocation / LANES, node_count);
    if span.start == span.end { return; }

    let place = of_state * batch.stride + span.node;
    let awaited = batch.live[lane] & ~seen[place * LANES + lane];
    var missing = awaited;
    if STATES {
        let moves = moves_in(of_state);
        for (var at = moves.first; at < moves.end; at += 2u) { missing = still_missing(missing, span, lane, move_at(at)); }
    } else {
        missing = still_missing(missing, span, lane, Move());
    }
    let arrived = awaited & ~missing;
    let at = place * WORDS + 4u * lane;
    if arrived.x != 0u { atomicOr(&next[at], arrived.x); }
    if arrived.y != 0u { atomicOr(&next[at + 1u], arrived.y); }
    if arrived.z != 0u { atomicOr(&next[at + 2u], arrived.z); }
    if arrived.w != 0u { atomicOr(&next[at + 3u], arrived.w); }
}
