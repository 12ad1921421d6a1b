// Pause: end the rounds once the search is over, the log is full, or a round took no level. That last is how a search
// asks for the graph to be turned round, so that it can pull.

@compute @workgroup_size(1)
fn main() {
    let frontier = state.frontiers[state.current];
    state.paused = u32(choose(frontier, NARROW) == IDLE || frontier.level == state.round_level || state.cut != 0u);
    state.round_level = frontier.level;
}
