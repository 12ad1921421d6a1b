// What every traversal kernel shares. The host puts the upper-case constants in front.

const NONE = 0xffffffffu;
const QUAD = vec4(0u, 1u, 2u, 3u);

// The bit of each of four nodes, within its word of a bitset.
fn bits_of(nodes: vec4<u32>) -> vec4<u32> {
    return vec4(1u) << (nodes & vec4(31u));
}

fn sum_of(values: vec4<u32>) -> u32 {
    return values.x + values.y + values.z + values.w;
}

// Mesa 22.3 gives all the loops of a kernel 65,535 turns in all, and from then on runs each loop once. So a last loop,
// whose bound the compiler cannot see, falls short exactly when an earlier one may have.
fn loops_were_cut(two: u32) -> bool {
    if !CUTS_LOOPS { return false; }
    var turns = 0u;
    for (var turn = 0u; turn < two; turn++) { turns = 2u * turns + 1u; }
    return turns != 3u;
}
