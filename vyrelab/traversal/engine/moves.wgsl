// The moves of a search that has states (product.py). The kernel brings `listed`, which reads the table of moves.
//
// The table begins with four words for each state: where its moves out begin, where its moves in begin, where those
// end, and a bit for each state that leads to it, modulo 32. A move is two words. With BY_TABLE, `allowed` is where
// a bitset of the allowed classes begins; otherwise it is a mask of kinds.

struct Move { first_place: u32, allowed: u32 } // of the state at its other end
struct Moves { first: u32, end: u32 }

fn moves_out(of_state: u32) -> Moves {
    return Moves(listed(4u * of_state), listed(4u * of_state + 1u));
}

fn moves_in(of_state: u32) -> Moves {
    return Moves(listed(4u * of_state + 1u), listed(4u * of_state + 2u));
}

fn states_before(of_state: u32) -> u32 {
    return listed(4u * of_state + 3u);
}

fn move_at(at: u32) -> Move {
    return Move(listed(at), listed(at + 1u));
}

// All ones if a move may take an arc of this class, else 0.
fn allows(along: Move, id: u32) -> u32 {
    if BY_TABLE { return 0u - ((listed(along.allowed + (id >> 5u)) >> (id & 31u)) & 1u); }
    return select(0u, NONE, (id & along.allowed) != 0u);
}
