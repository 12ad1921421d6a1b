// Pull: every unreached node looks for an OPEN node among its in-neighbours, and stops at the first. Any such
// neighbour is in the frontier, as an earlier one would have reached the node already.
//
// A workgroup takes a tile of spans. It first tries each node's hint, which reads memory in order and settles most
// nodes. The spans that remain are packed together, and LANES invocations scan each. With STATES, each state has
// tiles of its own, which are passed over unless a state of the frontier leads to it.

@group(0) @binding(6) var<storage, read> hints: array<vec4<u32>>;

const TILE = 1024u;
const LANES = select(2u, 1u, FILTERS);
const ONLY = 0x80000000u; // in a hint: the node has no other in-neighbour

var<workgroup> running: u32;
var<workgroup> found: array<atomic<u32>, TILE / 32u>;
var<workgroup> remaining: array<u32, TILE>;
var<workgroup> remaining_count: atomic<u32>;

var<private> pulling_state: u32;

fn first_place() -> u32 {
    return select(0u, pulling_state * state.query.stride, STATES);
}

// Spans first .. first + 3 of the tile at `base`. Gives 1 for each that must be scanned.
fn try_hints(base: u32, first: u32) -> vec4<u32> {
    let node_count = state.query.node_count;
    let spans = base + first + QUAD;
    var scan = vec4(0u);
    if STATES && (states_before(pulling_state) & state.frontiers[state.current].states) == 0u { return scan; }
    if spans.x < node_count {
        let unreached = (vec4(~marks[(first_place() + spans.x) >> 5u]) & bits_of(spans)) != vec4(0u);
        if any(unreached) {
            let hint = hints[spans.x / 4u];
            let tries = vec4<u32>(unreached) & vec4<u32>(hint != vec4(NONE));
            scan = tries;
            if !FILTERS && !STATES { // a hint does not say what kind its arc is
                let nodes = (hint & vec4(~ONLY)) * tries;
                let hit = tries & vec4<u32>(marked_bits(mark_index(OPEN, 0u), nodes) != vec4(0u));
                let bits = sum_of(hit * bits_of(spans));
                if bits != 0u { atomicOr(&found[first >> 5u], bits); }
                scan &= ~hit & vec4<u32>(hint < vec4(ONLY));
            }
        }
    }
    if spans.w >= node_count {
        let further = vec4(is_unreached(spans.x), is_unreached(spans.y), is_unreached(spans.z), is_unreached(spans.w));
        scan = select(scan, vec4<u32>(further), spans >= vec4(node_count));
    }
    return scan;
}

fn is_unreached(span: u32) -> bool {
    if span >= state.query.span_count { return false; }
    return !is_marked(SETTLED, first_place() + owner_of(span, state.query.node_count));
}

fn keep(first: u32, scan: vec4<u32>) {
    if all(scan == vec4(0u)) { return; }
    let at = atomicAdd(&remaining_count, sum_of(scan));
    if scan.x != 0u { remaining[at] = first; }
    if scan.y != 0u { remaining[at + scan.x] = first + 1u; }
    if scan.z != 0u { remaining[at + scan.x + scan.y] = first + 2u; }
    if scan.w != 0u { remaining[at + scan.x + scan.y + scan.z] = first + 3u; }
}

fn open_bits(sources: Neighbours) -> vec4<u32> {
    return marked_bits(mark_index(OPEN, 0u), sources.nodes) & sources.followed;
}

fn comes_from_open(arcs: FourArcs) -> bool {
    var bits = vec4(0u);
    if STATES {
        let moves = moves_in(pulling_state);
        for (var at = moves.first; at < moves.end; at += 2u) { bits |= open_bits(neighbours(arcs, move_at(at))); }
    } else {
        bits = open_bits(neighbours(arcs, only_move()));
    }
    return any(bits != vec4(0u));
}

fn scan_span(base: u32, slot: u32, lane: u32) {
    let span = span_of(base + slot, state.query.node_count);
    let bit = 1u << (slot & 31u);
    for (var arc = span.start + lane; arc < span.end; arc += 4u * LANES) {
        let arcs = arc + LANES * QUAD;
        if comes_from_open(load_arcs(arcs, arcs < vec4(span.end))) {
            atomicOr(&found[slot >> 5u], bit);
            if span.node != base + slot { atomicOr(&seen[(first_place() + span.node) >> 5u], 1u << (span.node & 31u)); }
        }
        if (atomicLoad(&found[slot >> 5u]) & bit) != 0u { break; }
    }
}

@compute @workgroup_size(256)
fn main(
    @builtin(local_invocation_index) local: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    let tiles = (state.query.span_count + TILE - 1u) / TILE;
    if local == 0u { running = select(0u, tiles * state.query.state_count, takes_turn(PULL, group.x == 0u)); }
    let tile_count = workgroupUniformLoad(&running);
    for (var tile = group.x; tile < tile_count; tile += grid.x) {
        if STATES { pulling_state = tile / tiles; }
        let base = TILE * select(tile, tile - pulling_state * tiles, STATES);
        if local < TILE / 32u { atomicStore(&found[local], 0u); }
        if local == 0u { atomicStore(&remaining_count, 0u); }
        workgroupBarrier();
        keep(4u * local, try_hints(base, 4u * local));
        workgroupBarrier();
        let count = atomicLoad(&remaining_count);
        for (var at = local / LANES; at < count; at += 256u / LANES) {
            scan_span(base, remaining[at], local % LANES);
        }
        workgroupBarrier();
        let first = base + 32u * local;
        if local < TILE / 32u && first < state.query.node_count {
            let bits = extractBits(atomicLoad(&found[local]), 0u, min(32u, state.query.node_count - first));
            if bits != 0u { atomicOr(&seen[(first_place() + first) >> 5u], bits); }
        }
    }
    report_cut_loops();
}
