// What push, pull and narrow share: whose turn it is, and which arcs may be followed.

alias Counter = u32;

@group(0) @binding(1) var<storage, read_write> seen: array<atomic<u32>>;
@group(0) @binding(2) var<storage, read> marks: array<u32>;
@group(0) @binding(3) var<storage, read> offsets: array<u32>;
@group(0) @binding(4) var<storage, read> targets: array<u32>;
@group(0) @binding(5) var<storage, read> classes: array<u32>;

// A level of middling size goes to push or narrow, whichever is `asking` first.
fn choose(frontier: Frontier, asking: u32) -> u32 {
    let all_found = state.query.target_count != 0u && frontier.hits == state.query.target_count;
    let converged = frontier.nodes == 0u && frontier.level != 0u;
    if converged || frontier.level >= state.query.last_level || all_found { return IDLE; }
    if state.query.forced != IDLE { return state.query.forced; }
    if prefers_pull(frontier.arcs, frontier.arcs_before) { return PULL; }
    if asking == PUSH && frontier.arcs > NARROW_DEGREE { return PUSH; }
    return select(PUSH, NARROW, frontier.nodes + frontier.arcs / 4u <= NARROW_WORK);
}

// Whether `strategy` takes the current level. One invocation of the dispatch is the `leader`, and keeps the books.
fn takes_turn(strategy: u32, leader: bool) -> bool {
    let frontier = state.frontiers[state.current];
    let choice = choose(frontier, strategy);
    if leader {
        state.choice = choice;
        if choice == strategy {
            state.log[frontier.level % LOG_LEVELS] = LogRow(frontier.nodes, frontier.arcs, (frontier.matches << 3u) | strategy);
            state.pending = 1u - state.current;
            state.advanced = strategy;
            hand_over(frontier.level + 1u, frontier.arcs_before + frontier.arcs, frontier.hits);
        } else if state.pending == state.current {
            state.advanced = IDLE;
        }
    }
    return choice == strategy;
}

fn hand_over(level: u32, arcs_before: u32, hits: u32) {
    state.frontiers[1u - state.current] = Frontier(level, arcs_before, 0u, 0u, 0u, 0u, hits, 0u, 0u);
}

fn report_cut_loops() {
    if loops_were_cut(state.query.two) { state.cut = 1u; }
}

fn is_marked(bitset: u32, node: u32) -> bool {
    return ((marks[mark_index(bitset, node >> 5u)] >> (node & 31u)) & 1u) != 0u;
}

// For each of four nodes, its bit if it is in the bitset that starts at word `base`, else 0.
fn marked_bits(base: u32, nodes: vec4<u32>) -> vec4<u32> {
    let at = base + (nodes >> vec4(5u));
    return vec4(marks[at.x], marks[at.y], marks[at.z], marks[at.w]) & bits_of(nodes);
}

fn only_move() -> Move {
    return Move(0u, state.query.allowed);
}

// Four arcs at a time, with no branch between their loads, so that the loads are in flight together.
struct FourArcs { targets: vec4<u32>, classes: vec4<u32>, exist: vec4<bool> }
struct Neighbours { nodes: vec4<u32>, followed: vec4<u32> } // followed: all ones or 0

fn load_arcs(wanted: vec4<u32>, exist: vec4<bool>) -> FourArcs {
    let arcs = select(vec4(0u), wanted, exist);
    let ids = vec4(class_of(arcs.x), class_of(arcs.y), class_of(arcs.z), class_of(arcs.w));
    return FourArcs(targets_of(arcs), ids, exist);
}

// An arc that a filter stops leads to place 0, so that looking it up costs no scattered read.
fn neighbours(arcs: FourArcs, along: Move) -> Neighbours {
    var found = Neighbours(along.first_place + arcs.targets, select(vec4(0u), vec4(NONE), arcs.exist));
    if FILTERS {
        let ids = arcs.classes;
        found.followed &= vec4(allows(along, ids.x), allows(along, ids.y), allows(along, ids.z), allows(along, ids.w));
        found.nodes &= found.followed;
    }
    return found;
}
