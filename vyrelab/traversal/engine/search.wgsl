// The state of one search, which lets the device run many levels without the host.
//
// A round is push, pull and narrow in a fixed pattern, with collect after them, and then pause. Each of the three
// reads the frontier's counts, and only the one that they call for runs. Push and pull set the bits of the next level
// in `seen`, and narrow writes levels. Collect then brings the two into line, counts the new level and lists its work.
// The direction switch is from Beamer, Asanovic and Patterson, "Direction-Optimizing Breadth-First Search", 2012.
//
// `marks` holds four bitsets: SETTLED is `seen` as of the last collect, OPEN is SETTLED without AVOIDED, and WANTED
// has the targets. `work` lists the frontier's arcs: from the front in quads (first arc << 2 | count - 1), and from
// the back, for nodes of high degree, in pieces (first arc, end).
//
// With STATES the graph searched is a product (product.py), as if each state had a copy of the nodes and arcs. Bitsets
// and levels are then of places, and arcs are numbered on from one state to the next. Only the numbers are copied.

const SETTLED = 0u;
const OPEN = 1u;
const AVOIDED = 2u;
const WANTED = 3u;

// Strategies. As the forced one, IDLE means that the counts decide.
const IDLE = 0u;
const PUSH = 1u;
const PULL = 2u;
const NARROW = 3u;
const NARROW_AGAIN = 4u; // in the log: a later level of the same dispatch

// Where one strategy gives way to the next, as measured on an H100.
const PULL_RATIO = select(select(16u, 8u, FILTERS), 4u, STATES); // a pull scans further the fewer arcs it may follow
const LEAST_PULL = 12288u; // arcs
const NARROW_WORK = select(3072u, 8192u, SOFTWARE); // nodes and quads; on a CPU, any wide level is dear
const NARROW_DEGREE = 256u;

struct Frontier {
    level: u32,
    arcs_before: u32, // of all earlier levels
    nodes: Counter,
    arcs: Counter,
    quads: Counter,
    pieces: Counter,
    hits: Counter, // targets reached so far
    matches: Counter, // with STATES: the places of state 0
    states: Counter, // and a bit for each state that has any place, modulo 32
}

struct Query {
    last_level: u32,
    node_count: u32,
    arc_count: u32,
    span_count: u32,
    state_count: u32,
    stride: u32,
    size: u32, // places, and the arcs that leave them
    most_moves: u32, // out of one state
    bitset_words: u32,
    work_words: u32,
    forced: u32,
    allowed: u32, // of the only move, without STATES
    table_words: u32,
    seed_count: u32,
    avoid_count: u32,
    target_count: u32,
    two: u32, // for loops_were_cut
}

struct LogRow { nodes: u32, arcs: u32, strategy: u32 } // the matches lie above the strategy's three bits

// No kernel writes a field that its other workgroups read, which is why there are two frontiers.
struct State {
    log: array<LogRow, LOG_LEVELS>,
    frontiers: array<Frontier, 2>,
    current: u32, // the frontier last collected
    pending: u32, // the frontier to collect
    advanced: u32, // the strategy that has run since the last collect
    choice: u32, // the strategy last called for
    cut: Counter,
    round_level: u32, // the level at the end of the last round
    paused: u32, // whether further rounds would do nothing until the host steps in
    query: Query,
    lists: array<u32>, // the table of moves, then the seeds, the avoided nodes and the targets
}

@group(0) @binding(0) var<storage, read_write> state: State;

fn listed(at: u32) -> u32 {
    return state.lists[at];
}

fn state_of(place: u32) -> u32 {
    if !STATES { return 0u; }
    return place / state.query.stride;
}

// Whether any move leaves this state, so that its arcs are work.
fn expands(of_state: u32) -> bool {
    if !STATES { return true; }
    let moves = moves_out(of_state);
    return moves.first != moves.end;
}

fn mark_index(bitset: u32, word: u32) -> u32 {
    return bitset * state.query.bitset_words + word;
}

fn piece_index(piece: u32) -> u32 {
    return state.query.work_words - 2u * (piece + 1u);
}

// The quad of up to four arcs from `start`, and before `end`.
fn quad_of(start: u32, end: u32) -> u32 {
    return (start << 2u) | (min(end - start, 4u) - 1u);
}

// Pull once the frontier holds a large enough share of the arcs that are left. More arcs never undo the answer.
fn prefers_pull(arcs: u32, arcs_before: u32) -> bool {
    if state.query.forced != IDLE { return state.query.forced == PULL; }
    let left = state.query.size - arcs_before;
    return arcs > max(left / PULL_RATIO, LEAST_PULL);
}
