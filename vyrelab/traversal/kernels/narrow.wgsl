// Narrow: one workgroup runs level after level, with a barrier where the other strategies need two dispatches.
//
// The first level comes from the work list. Later ones stay in workgroup memory: `visit` lists the nodes that it was
// first to mark, and `settle` gives them their level and cuts their arcs into quads. When a level does not fit, or the
// search is over, the kernel just stops, and collect finds that level again in `seen`.

@group(0) @binding(7) var<storage, read_write> levels: array<u32>;

var<workgroup> nodes: array<u32, NARROW_CAPACITY>;
var<workgroup> quads: array<u32, NARROW_CAPACITY>;
var<workgroup> recent: array<u32, max(RECENT, 1u)>;
// The totals only grow, wrapping round, which saves the barrier that a reset would need.
var<workgroup> node_total: atomic<u32>;
var<workgroup> quad_total: atomic<u32>; // arcs << 16 | quads
var<workgroup> hits: atomic<u32>;
var<workgroup> stop: atomic<u32>;

var<private> nodes_before: u32;
var<private> quads_before: u32;

fn claim(node: u32, bit: u32) -> u32 {
    if bit == 0u { return 0u; }
    return atomicOr(&seen[node >> 5u], bit);
}

fn slot_of(node: u32) -> u32 { return ((node * 2654435761u) >> 16u) % max(RECENT, 1u); }

fn visit(found: Neighbours) {
    let next = found.nodes;
    var bits = bits_of(next) & found.followed;
    if RECENT != 0u {
        let known = vec4(recent[slot_of(next.x)], recent[slot_of(next.y)], recent[slot_of(next.z)], recent[slot_of(next.w)]);
        bits = select(bits, vec4(0u), known == next);
    }
    let old = vec4(claim(next.x, bits.x), claim(next.y, bits.y), claim(next.z, bits.z), claim(next.w, bits.w));
    let won = vec4<u32>((bits & ~old) != vec4(0u));
    let count = sum_of(won);
    /*A*/ if count == 0u { return; } let at = atomicAdd(&node_total, count) - nodes_before; /*B*/
    if at + count > NARROW_CAPACITY { return; }
    if won.x != 0u { nodes[at] = next.x; }
    if won.y != 0u { nodes[at + won.x] = next.y; }
    if won.z != 0u { nodes[at + won.x + won.y] = next.z; }
    if won.w != 0u { nodes[at + count - 1u] = next.w; }
}

fn settle(slot: u32, node_count: u32, level: u32) {
    let node = nodes[slot];
    let start = offsets[node];
    var degree = offsets[node + 1u] - start;
    levels[node] = level;
    if RECENT != 0u { recent[slot_of(node)] = node; }
    if HAS_TARGETS && is_marked(WANTED, node) {
        if atomicAdd(&hits, 1u) + 1u == state.query.target_count { atomicStore(&stop, 1u); }
    }
    if HAS_AVOID && is_marked(AVOIDED, node) { degree = 0u; }
    if degree > NARROW_DEGREE {
        atomicStore(&stop, 1u);
        return;
    }
    let count = (degree + 3u) / 4u;
    if FIXED_SLOT {
        quads[slot] = select(quad_of(start, start + degree), NONE, degree == 0u);
        my_arcs += degree;
        if count <= 1u { return; }
    }
    let skip = u32(FIXED_SLOT);
    let at = ((atomicAdd(&quad_total, select((degree << 16u) | count, count - 1u, FIXED_SLOT)) - quads_before) & 0xffffu) + skip * node_count - skip;
    if at + count > NARROW_CAPACITY {
        atomicStore(&stop, 1u);
        return;
    }
    for (var quad = skip; quad < count; quad++) { quads[at + quad] = quad_of(start + 4u * quad, start + degree); }
}

var<private> my_arcs: u32;

@compute @workgroup_size(NARROW_SIZE)
fn main(@builtin(local_invocation_index) local: u32) {
    let frontier = state.frontiers[state.current];
    if local == 0u {
        atomicStore(&stop, u32(!takes_turn(NARROW, true)));
        atomicStore(&node_total, 0u);
        atomicStore(&quad_total, 0u);
        atomicStore(&hits, frontier.hits);
    }
    if workgroupUniformLoad(&stop) != 0u { return; }
    if RECENT != 0u {
        for (var at = local; at < RECENT; at += NARROW_SIZE) { recent[at] = NONE; }
        workgroupBarrier();
    }
    visit_work(local, NARROW_SIZE);

    let last_level = state.query.last_level;
    var level = frontier.level + 1u;
    var arcs_before = frontier.arcs_before + frontier.arcs;
    var hits_before = frontier.hits;
    var turns = frontier.quads + frontier.arcs / 16u; // no invocation's loops have turned more often than this
    loop {
        workgroupBarrier();
        let node_count = atomicLoad(&node_total) - nodes_before;
        nodes_before += node_count;
        if node_count == 0u || node_count > NARROW_CAPACITY || level >= last_level || turns > NARROW_TURNS {
            if local == 0u { atomicStore(&stop, 1u); }
        } else {
            for (var at = local; at < node_count; at += NARROW_SIZE) { settle(at, node_count, level); }
            if FIXED_SLOT && my_arcs != 0u { atomicAdd(&quad_total, my_arcs << 16u); my_arcs = 0u; }
        }
        if workgroupUniformLoad(&stop) != 0u { break; }

        let totals = atomicLoad(&quad_total) - quads_before;
        quads_before += totals;
        let quad_count = (totals & 0xffffu) + u32(FIXED_SLOT) * node_count;
        for (var at = quads_for(local); at.x < quad_count; at += NARROW_SIZE) {
            let safe = min(at, vec4(quad_count - 1u));
            let four = vec4(quads[safe.x], quads[safe.y], quads[safe.z], quads[safe.w]);
            visit_quads(four, (at == safe) & (four != vec4(NONE)), local);
        }
        if local == NARROW_SIZE - 1u { state.log[level % LOG_LEVELS] = LogRow(node_count, totals >> 16u, NARROW_AGAIN); }
        if HAS_TARGETS { hits_before = atomicLoad(&hits); }
        level++;
        arcs_before += totals >> 16u;
        turns += 8u + quad_count + (3u * node_count + quad_count) / NARROW_SIZE;
    }
    if local == 0u { hand_over(level, arcs_before, hits_before); }
    report_cut_loops();
}
