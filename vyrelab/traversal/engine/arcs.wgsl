// Reading a CSR graph's arcs. Each has a class of CLASS_BITS bits: a mask of kinds, or an index into a table.

fn targets_of(arcs: vec4<u32>) -> vec4<u32> {
    return vec4(targets[arcs.x], targets[arcs.y], targets[arcs.z], targets[arcs.w]);
}

fn class_of(arc: u32) -> u32 {
    if CLASS_BITS == 0u { return 1u; }
    let per_word = 32u / max(CLASS_BITS, 1u);
    return extractBits(classes[arc / per_word], arc % per_word * CLASS_BITS, CLASS_BITS);
}

struct Span { node: u32, start: u32, end: u32 }

// Pulling works on spans of at most SPAN arcs, so that a hub holds nobody up. Span v is the first of node v. The
// further spans of hubs follow the offsets, as pairs of node and first arc.
fn owner_of(span: u32, node_count: u32) -> u32 {
    if span < node_count { return span; }
    return offsets[2u * span - node_count + 1u];
}

fn span_of(span: u32, node_count: u32) -> Span {
    let node = owner_of(span, node_count);
    let start = offsets[select(2u * span - node_count + 2u, span, span < node_count)];
    return Span(node, start, min(start + SPAN, offsets[node + 1u]));
}
