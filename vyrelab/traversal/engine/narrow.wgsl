// Narrow: one workgroup runs level after level, with barriers where the other strategies need dispatches.
//
// The first level comes from the work list. Later ones stay in workgroup memory: `visit` lists the nodes that it was
// first to give a level, and `settle` cuts their arcs into quads. When a level does not fit or holds a hub, or the
// search is over, the kernel just stops, and collect finds that level again.
//
// Scattered writes are what one workgroup runs out of first. So a single atomic both claims a node and stores its
// level, and `seen` is left for collect to bring up to date.

@group(0) @binding(7) var<storage, read_write> levels: array<atomic<u32>>;

// Leaving now and then keeps a dispatch short, and within Mesa 22.3's count of loop turns.
const MOST_TURNS = 30000u;

var<workgroup> nodes: array<u32, NARROW_CAPACITY>;
var<workgroup> quads: array<u32, NARROW_CAPACITY>; // each node's first, or NONE; then all the others
var<workgroup> recent: array<atomic<u32>, RECENT>; // a cache of nodes that have a level, and so need no atomic
// The totals only grow, wrapping round, which saves the barrier that a reset would need.
var<workgroup> node_total: atomic<u32>;
var<workgroup> quad_total: atomic<u32>; // arcs << 16 | quads other than a node's first
var<workgroup> match_total: atomic<u32>;
var<workgroup> hits: atomic<u32>;
var<workgroup> stop: atomic<u32>;

var<private> next_level: u32;
var<private> nodes_before: u32;
var<private> quads_before: u32;

fn slot_in_recent(node: u32) -> u32 {
    return (((node * 2654435761u) >> 16u) * RECENT) >> 16u;
}

fn is_recent(node: u32) -> bool {
    return atomicLoad(&recent[slot_in_recent(node)]) == node;
}

// Gives NONE to the first that asks for a node.
fn claim(node: u32, asks: u32) -> u32 {
    if asks == 0u { return 0u; }
    return atomicMin(&levels[node], next_level);
}

fn visit(found: Neighbours) {
    let next = found.nodes;
    let known = vec4(is_recent(next.x), is_recent(next.y), is_recent(next.z), is_recent(next.w));
    let asks = select(found.followed, vec4(0u), known);
    let old = vec4(claim(next.x, asks.x), claim(next.y, asks.y), claim(next.z, asks.z), claim(next.w, asks.w));
    let won = vec4<u32>(old == vec4(NONE));
    let count = sum_of(won);
    if count == 0u { return; }
    let at = atomicAdd(&node_total, count) - nodes_before;
    if at + count > NARROW_CAPACITY { return; }
    if won.x != 0u { nodes[at] = next.x; }
    if won.y != 0u { nodes[at + won.x] = next.y; }
    if won.z != 0u { nodes[at + won.x + won.y] = next.z; }
    if won.w != 0u { nodes[at + count - 1u] = next.w; }
}

// Gives the number of arcs that it listed.
fn settle(slot: u32, node_count: u32) -> u32 {
    let node = nodes[slot];
    let of_state = state_of(node);
    let row = node - of_state * state.query.stride;
    let start = offsets[row] + of_state * state.query.arc_count;
    var end = offsets[row + 1u] + of_state * state.query.arc_count;
    if STATES && of_state == 0u { atomicAdd(&match_total, 1u); }
    atomicStore(&recent[slot_in_recent(node)], node);
    if HAS_TARGETS && is_marked(WANTED, node) {
        if atomicAdd(&hits, 1u) + 1u == state.query.target_count { atomicStore(&stop, 1u); }
    }
    if !expands(of_state) || (HAS_AVOID && is_marked(AVOIDED, node)) { end = start; }
    quads[slot] = select(quad_of(start, end), NONE, start == end);
    if end - start > 4u {
        let further = (end - start - 1u) / 4u;
        let at = node_count + ((atomicAdd(&quad_total, further) - quads_before) & 0xffffu);
        if end - start > NARROW_DEGREE || at + further > NARROW_CAPACITY {
            atomicStore(&stop, 1u);
            return 0u;
        }
        for (var quad = 0u; quad < further; quad++) { quads[at + quad] = quad_of(start + 4u * quad + 4u, end); }
    }
    return end - start;
}

@compute @workgroup_size(NARROW_SIZE)
fn main(@builtin(local_invocation_index) local: u32) {
    let frontier = state.frontiers[state.current];
    if local == 0u {
        atomicStore(&stop, u32(!takes_turn(NARROW, true)));
        atomicStore(&node_total, 0u);
        atomicStore(&quad_total, 0u);
        atomicStore(&match_total, 0u);
        atomicStore(&hits, frontier.hits);
    }
    if workgroupUniformLoad(&stop) != 0u { return; }
    for (var slot = local; slot < RECENT; slot += NARROW_SIZE) { atomicStore(&recent[slot], NONE); }
    workgroupBarrier();
    next_level = frontier.level + 1u;
    visit_work(local, NARROW_SIZE);

    let last_level = state.query.last_level;
    var level = frontier.level + 1u;
    var arcs_before = frontier.arcs_before + frontier.arcs;
    var hits_before = frontier.hits;
    var matches_before = 0u;
    let per_quad = select(1u, 2u + state.query.most_moves, STATES);
    var turns = per_quad * ((frontier.quads + 32u * frontier.pieces) / NARROW_SIZE); // at least those of any invocation
    loop {
        workgroupBarrier();
        let node_count = atomicLoad(&node_total) - nodes_before;
        nodes_before += node_count;
        if node_count == 0u || node_count > NARROW_CAPACITY || level >= last_level || turns > MOST_TURNS {
            if local == 0u { atomicStore(&stop, 1u); }
        } else {
            var arcs = 0u;
            for (var slot = local; slot < node_count; slot += NARROW_SIZE) { arcs += settle(slot, node_count); }
            if arcs != 0u { atomicAdd(&quad_total, arcs << 16u); }
        }
        if workgroupUniformLoad(&stop) != 0u { break; }

        next_level = level + 1u;
        let totals = atomicLoad(&quad_total) - quads_before;
        quads_before += totals;
        let arcs = totals >> 16u;
        let further = totals & 0xffffu;
        for (var at = local; at < node_count + further; at += NARROW_SIZE) {
            let quad = quads[at];
            if quad != NONE { visit_quad(quad); }
        }
        var matches = 0u;
        if STATES { matches = atomicLoad(&match_total) - matches_before; }
        matches_before += matches;
        if local == NARROW_SIZE - 1u {
            state.log[level % LOG_LEVELS] = LogRow(node_count, arcs, (matches << 3u) | NARROW_AGAIN);
        }
        if HAS_TARGETS { hits_before = atomicLoad(&hits); }
        level++;
        arcs_before += arcs;
        turns += 7u + per_quad + further + (3u + per_quad) * (node_count + further) / NARROW_SIZE;
    }
    if local == 0u { hand_over(level, arcs_before, hits_before); }
    report_cut_loops();
}
