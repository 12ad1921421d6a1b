// Collect: give the nodes that are new in `seen` their level, count them and their arcs, and list the arcs as work.
//
// A workgroup takes a tile of the bitset and packs its non-empty words together. Then 32 invocations take each word,
// so that a sparse level costs little and a dense one reads and writes memory in order. Each tile reserves its part
// of the work list with one atomic, and writes none once it is certain that the next level will pull.

alias Counter = atomic<u32>;

@group(0) @binding(1) var<storage, read> seen: array<u32>;
@group(0) @binding(2) var<storage, read_write> marks: array<u32>;
@group(0) @binding(3) var<storage, read> offsets: array<u32>;
@group(0) @binding(4) var<storage, read_write> work: array<u32>;
@group(0) @binding(5) var<storage, read_write> levels: array<u32>;

struct Word { index: u32, fresh: u32 }
struct Totals { words: atomic<u32>, nodes: atomic<u32>, arcs: atomic<u32>, quads: atomic<u32>, pieces: atomic<u32> }

var<workgroup> running: u32;
var<workgroup> words: array<Word, COLLECT_WORDS>;
var<workgroup> totals: Totals;
var<workgroup> reserved: vec2<u32>; // the tile's first quad and first piece, or NONE

// A node's arcs go in at most 1,024 pieces, which bounds the loop that lists them.
fn piece_size(degree: u32) -> u32 {
    return PIECE * (1u + degree / (1024u * PIECE));
}

// The quads and the pieces of a node.
fn work_of(degree: u32) -> vec2<u32> {
    if degree <= QUAD_DEGREE { return vec2((degree + 3u) / 4u, 0u); }
    return vec2(0u, (degree - 1u) / piece_size(degree) + 1u);
}

fn list_work(node: u32, at: vec2<u32>) -> vec2<u32> {
    let start = offsets[node];
    let end = offsets[node + 1u];
    let count = work_of(end - start);
    for (var quad = 0u; quad < count.x; quad++) {
        let arc = start + 4u * quad;
        work[at.x + quad] = arc << 2u | (min(end - arc, 4u) - 1u);
    }
    let size = piece_size(end - start);
    let last = state.query.work_words - 2u * (at.y + 1u);
    for (var piece = 0u; piece < count.y; piece++) {
        work[last - 2u * piece] = start + size * piece;
        work[last - 2u * piece + 1u] = min(start + size * (piece + 1u), end);
    }
    return at + count;
}

fn take_word(index: u32) {
    let now = seen[index];
    let fresh = now & ~marks[index];
    if fresh == 0u { return; }
    marks[index] = now;
    marks[mark_index(OPEN, index)] = now & ~select(0u, marks[mark_index(AVOIDED, index)], HAS_AVOID);
    words[atomicAdd(&totals.words, 1u)] = Word(index, fresh);
}

fn collect_tile(first_word: u32, local: u32) {
    if local == 0u {
        atomicStore(&totals.words, 0u);
        atomicStore(&totals.nodes, 0u);
        atomicStore(&totals.arcs, 0u);
        atomicStore(&totals.quads, 0u);
        atomicStore(&totals.pieces, 0u);
    }
    workgroupBarrier();
    if local < COLLECT_WORDS && first_word + local < state.query.bitset_words { take_word(first_word + local); }
    let word_count = workgroupUniformLoad(&totals.words);
    if word_count == 0u { return; }

    let frontier = &state.frontiers[state.pending];
    let level = (*frontier).level;
    let after_narrow = state.advanced == NARROW; // then the new bits hold its earlier levels too
    let lane = local % 32u;
    var nodes = 0u;
    var arcs = 0u;
    var count = vec2(0u);
    var expanded = 0u; // a bit for each turn of this loop
    for (var at = local / 32u; at < word_count; at += 8u) {
        let word = words[at];
        let node = 32u * word.index + lane;
        if (word.fresh >> lane & 1u) == 0u { continue; }
        if after_narrow && levels[node] < level { continue; }
        let degree = offsets[node + 1u] - offsets[node];
        levels[node] = level;
        nodes++;
        if HAS_TARGETS && (marks[mark_index(WANTED, word.index)] >> lane & 1u) != 0u { atomicAdd(&(*frontier).hits, 1u); }
        if HAS_AVOID && (marks[mark_index(AVOIDED, word.index)] >> lane & 1u) != 0u { continue; }
        arcs += degree;
        count += work_of(degree);
        expanded |= 1u << (at / 8u);
    }
    var place = vec2(0u);
    if nodes != 0u {
        atomicAdd(&totals.nodes, nodes);
        atomicAdd(&totals.arcs, arcs);
    }
    if count.x != 0u { place.x = atomicAdd(&totals.quads, count.x); }
    if count.y != 0u { place.y = atomicAdd(&totals.pieces, count.y); }
    workgroupBarrier();

    if local == 0u {
        let tile_arcs = atomicLoad(&totals.arcs);
        atomicAdd(&(*frontier).nodes, atomicLoad(&totals.nodes));
        let arcs_so_far = atomicAdd(&(*frontier).arcs, tile_arcs) + tile_arcs;
        let first_quad = atomicAdd(&(*frontier).quads, atomicLoad(&totals.quads));
        let first_piece = atomicAdd(&(*frontier).pieces, atomicLoad(&totals.pieces));
        reserved = select(vec2(first_quad, first_piece), vec2(NONE), prefers_pull(arcs_so_far, (*frontier).arcs_before));
    }
    workgroupBarrier();
    if reserved.x == NONE { return; }
    place += reserved;
    for (; expanded != 0u; expanded &= expanded - 1u) {
        place = list_work(32u * words[8u * firstTrailingBit(expanded) + local / 32u].index + lane, place);
    }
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
    for (var first = group.x * COLLECT_WORDS; first < word_count; first += grid.x * COLLECT_WORDS) {
        collect_tile(first, local);
    }
    if loops_were_cut(state.query.two) { atomicStore(&state.cut, 1u); }
}
