// Turn a graph round, in two passes. The first COUNTS each node's in-arcs. The host makes offsets of the counts, and the
// second pass puts each arc in the next free slot of its target.

@group(0) @binding(4) var<storage, read_write> slots: array<atomic<u32>>;
@group(0) @binding(5) var<storage, read_write> sources: array<u32>;
@group(0) @binding(6) var<storage, read_write> turned_classes: array<atomic<u32>>;

fn visit(span: Span, lane: u32, repetition: u32) {
    for (var arc = span.start + lane; arc < span.end; arc += LANES) {
        let slot = atomicAdd(&slots[targets[arc]], 1u);
        if COUNTS { continue; }
        sources[slot] = span.node;
        if CLASS_BITS != 0u {
            let per_word = 32u / max(CLASS_BITS, 1u);
            atomicOr(&turned_classes[slot / per_word], class_of(arc) << (slot % per_word * CLASS_BITS));
        }
    }
}
