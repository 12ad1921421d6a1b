// Collect: give the nodes that are new in `seen` their level, count them and their arcs, and list the arcs as work.
//
// A workgroup takes a tile of the bitset and packs its non-empty words together. Then eight invocations take each word,
// four nodes apiece, so that a sparse level costs little and a dense one moves whole vectors in order. Each tile
// reserves its part of the work list at once, and writes none when it is already certain that the next level pulls.

alias Counter = atomic<u32>;

@group(0) @binding(1) var<storage, read_write> seen: array<u32>;
@group(0) @binding(2) var<storage, read_write> marks: array<u32>;
@group(0) @binding(3) var<storage, read> offsets: array<vec4<u32>>;
@group(0) @binding(4) var<storage, read_write> work: array<u32>;
@group(0) @binding(5) var<storage, read_write> levels: array<vec4<u32>>;

const TILE = 128u; // words
const HUBS = 256u;

struct Word { index: u32, fresh: u32 }
struct Hub { start: u32, end: u32, first_piece: u32 }
struct Totals {
    words: atomic<u32>,
    nodes: atomic<u32>,
    arcs: atomic<u32>,
    quads: atomic<u32>,
    pieces: atomic<u32>,
    hubs: atomic<u32>,
    matches: atomic<u32>,
    states: atomic<u32>,
}
// What one invocation found. `expanded` has four bits for each of its turns.
struct Share { nodes: u32, arcs: u32, quads: u32, pieces: u32, expanded: u32, matches: u32, states: u32 }

var<workgroup> running: u32;
var<workgroup> words: array<Word, TILE>;
var<workgroup> hubs: array<Hub, HUBS>; // nodes with so many pieces that 32 invocations list them together
var<workgroup> totals: Totals;
var<workgroup> reserved: vec2<u32>; // the tile's first quad and first piece, or NONE

fn quads_of(degrees: vec4<u32>) -> vec4<u32> {
    return select(vec4(0u), (degrees + 3u) / 4u, degrees <= vec4(QUAD_DEGREE));
}

fn pieces_of(degrees: vec4<u32>) -> vec4<u32> {
    return select((degrees + PIECE - 1u) / PIECE, vec4(0u), degrees <= vec4(QUAD_DEGREE));
}

fn flags_of(nibble: u32) -> vec4<bool> {
    return (vec4(nibble) & vec4(1u, 2u, 4u, 8u)) != vec4(0u);
}

// A word of the bitset, from the levels, which are all that narrow marks.
fn with_a_level(index: u32) -> u32 {
    var bits = 0u;
    for (var four = 0u; four < min(8u, arrayLength(&levels) - 8u * index); four++) {
        bits |= sum_of(vec4<u32>(levels[8u * index + four] != vec4(NONE)) << QUAD) << (4u * four);
    }
    return bits;
}

fn take_word(index: u32) {
    var now = seen[index];
    if state.advanced == NARROW {
        now = with_a_level(index);
        seen[index] = now;
    }
    let fresh = now & ~marks[index];
    if fresh == 0u { return; }
    marks[index] = now;
    marks[mark_index(OPEN, index)] = now & ~select(0u, marks[mark_index(AVOIDED, index)], HAS_AVOID);
    words[atomicAdd(&totals.words, 1u)] = Word(index, fresh);
}

fn settle_words(word_count: u32, local: u32) -> Share {
    let level = state.frontiers[state.pending].level;
    let shift = 4u * (local % 8u);
    var share = Share();
    for (var at = local / 8u; at < word_count; at += 32u) {
        let word = words[at];
        var fresh = (word.fresh >> shift) & 15u;
        if fresh == 0u { continue; }
        let four = 8u * word.index + local % 8u;
        let of_state = state_of(4u * four);
        let rows = four - of_state * (state.query.stride / 4u);
        let starts = offsets[rows];
        let ends = vec4(starts.yzw, offsets[rows + 1u].x);
        let old = levels[four];
        fresh &= sum_of(vec4<u32>(old >= vec4(level)) << QUAD); // after narrow, earlier levels look new too
        levels[four] = select(old, vec4(level), flags_of(fresh));
        share.nodes += countOneBits(fresh);
        if STATES && fresh != 0u {
            share.matches += select(0u, countOneBits(fresh), of_state == 0u);
            share.states |= 1u << (of_state & 31u);
        }
        if HAS_TARGETS {
            let hits = countOneBits(fresh & (marks[mark_index(WANTED, word.index)] >> shift));
            if hits != 0u { atomicAdd(&state.frontiers[state.pending].hits, hits); }
        }
        if HAS_AVOID { fresh &= ~(marks[mark_index(AVOIDED, word.index)] >> shift); }
        if !expands(of_state) { fresh = 0u; }
        let degrees = select(vec4(0u), ends - starts, flags_of(fresh));
        share.arcs += sum_of(degrees);
        share.quads += sum_of(quads_of(degrees));
        share.pieces += sum_of(pieces_of(degrees));
        share.expanded |= fresh << (4u * (at / 32u));
    }
    return share;
}

// Adds the tile to the frontier, and gives its spot in the work list.
fn reserve() -> vec2<u32> {
    let frontier = &state.frontiers[state.pending];
    let tile = vec3(atomicLoad(&totals.arcs), atomicLoad(&totals.quads), atomicLoad(&totals.pieces));
    atomicAdd(&(*frontier).nodes, atomicLoad(&totals.nodes));
    if STATES {
        atomicAdd(&(*frontier).matches, atomicLoad(&totals.matches));
        atomicOr(&(*frontier).states, atomicLoad(&totals.states));
    }
    let arcs = atomicAdd(&(*frontier).arcs, tile.x) + tile.x;
    var spot = vec2(0u);
    if tile.y != 0u { spot.x = atomicAdd(&(*frontier).quads, tile.y); }
    if tile.z != 0u { spot.y = atomicAdd(&(*frontier).pieces, tile.z); }
    return select(spot, vec2(NONE), prefers_pull(arcs, (*frontier).arcs_before));
}

fn list_pieces(hub: Hub, first: u32, stride: u32) {
    for (var piece = first; hub.start + PIECE * piece < hub.end; piece += stride) {
        let at = piece_index(hub.first_piece + piece);
        work[at] = hub.start + PIECE * piece;
        work[at + 1u] = min(hub.start + PIECE * (piece + 1u), hub.end);
    }
}

// Lists a node's arcs at `spot`, a quad and a piece, and gives the spot after them.
fn list_arcs(node: u32, spot: vec2<u32>) -> vec2<u32> {
    let of_state = state_of(node);
    let row = node - of_state * state.query.stride;
    let start = offsets[row / 4u][row % 4u] + of_state * state.query.arc_count;
    let end = offsets[(row + 1u) / 4u][(row + 1u) % 4u] + of_state * state.query.arc_count;
    let count = vec2(quads_of(vec4(end - start)).x, pieces_of(vec4(end - start)).x);
    for (var quad = 0u; quad < count.x; quad++) { work[spot.x + quad] = quad_of(start + 4u * quad, end); }
    if count.y != 0u {
        var slot = HUBS;
        if count.y > 4u { slot = atomicAdd(&totals.hubs, 1u); }
        let hub = Hub(start, end, spot.y);
        if slot < HUBS { hubs[slot] = hub; } else { list_pieces(hub, 0u, 1u); }
    }
    return spot + count;
}

fn collect_tile(first_word: u32, local: u32) {
    if local == 0u {
        atomicStore(&totals.words, 0u);
        atomicStore(&totals.nodes, 0u);
        atomicStore(&totals.arcs, 0u);
        atomicStore(&totals.quads, 0u);
        atomicStore(&totals.pieces, 0u);
        atomicStore(&totals.hubs, 0u);
        atomicStore(&totals.matches, 0u);
        atomicStore(&totals.states, 0u);
    }
    workgroupBarrier();
    if local < TILE && first_word + local < state.query.bitset_words { take_word(first_word + local); }
    let word_count = workgroupUniformLoad(&totals.words);
    if word_count == 0u { return; }

    let share = settle_words(word_count, local);
    var spot = vec2(0u);
    if share.nodes != 0u {
        atomicAdd(&totals.nodes, share.nodes);
        atomicAdd(&totals.arcs, share.arcs);
        if STATES {
            atomicAdd(&totals.matches, share.matches);
            atomicOr(&totals.states, share.states);
        }
    }
    if share.quads != 0u { spot.x = atomicAdd(&totals.quads, share.quads); }
    if share.pieces != 0u { spot.y = atomicAdd(&totals.pieces, share.pieces); }
    workgroupBarrier();
    if local == 0u { reserved = reserve(); }
    let first = workgroupUniformLoad(&reserved);
    if first.x == NONE { return; }

    spot += first;
    for (var left = share.expanded; left != 0u; left &= left - 1u) {
        let bit = firstTrailingBit(left);
        spot = list_arcs(32u * words[32u * (bit / 4u) + local / 8u].index + 4u * (local % 8u) + bit % 4u, spot);
    }
    let hub_count = min(workgroupUniformLoad(&totals.hubs), HUBS);
    for (var hub = local / 32u; hub < hub_count; hub += 8u) { list_pieces(hubs[hub], local % 32u, 32u); }
}

@compute @workgroup_size(256)
fn main(
    @builtin(local_invocation_index) local: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    if local == 0u {
        running = select(state.query.bitset_words, 0u, state.advanced == IDLE);
        if group.x == 0u { state.current = state.pending; }
    }
    let word_count = workgroupUniformLoad(&running);
    for (var first = group.x * TILE; first < word_count; first += grid.x * TILE) {
        collect_tile(first, local);
    }
    if loops_were_cut(state.query.two) { atomicStore(&state.cut, 1u); }
}
