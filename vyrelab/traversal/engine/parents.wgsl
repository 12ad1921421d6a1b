// Parents: each expanded place offers itself to its successors on the next level, which keep the least offer.

@group(0) @binding(4) var<storage, read> table: array<u32>; // the states, the stride, then the table of moves
@group(0) @binding(5) var<storage, read> levels: array<u32>;
@group(0) @binding(6) var<storage, read_write> parents: array<atomic<u32>>; // inverted, so that 0 is none

const AVOIDED = 0x80000000u; // in a level; NONE has it too

fn listed(at: u32) -> u32 {
    return table[2u + at];
}

fn visit(span: Span, lane: u32, of_state: u32) {
    let state_count = table[0];
    let level = levels[of_state * table[1] + span.node];
    if (level & AVOIDED) != 0u { return; }
    let moves = moves_out(of_state);
    for (var at = moves.first; at < moves.end; at += 2u) {
        let along = move_at(at);
        for (var arc = span.start + lane; arc < span.end; arc += LANES) {
            let place = along.first_place + targets[arc];
            if (levels[place] & ~AVOIDED) == level + 1u && allows(along, class_of(arc)) != 0u {
                atomicMax(&parents[place], ~(span.node * state_count + of_state));
            }
        }
    }
}
