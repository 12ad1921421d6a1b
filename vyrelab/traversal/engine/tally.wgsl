// Tally: move the new bits of `next` into `seen`, count them for each query, and write down the levels asked for.
//
// An invocation keeps to one word of the rows, so to 32 queries, and counts them in the bytes of eight registers.

alias Counter = atomic<u32>;

@group(0) @binding(1) var<storage, read_write> seen: array<u32>;
@group(0) @binding(2) var<storage, read> next: array<u32>;
@group(0) @binding(3) var<storage, read_write> changed: array<u32>;
@group(0) @binding(4) var<storage, read> columns: array<u32>; // each node's column in `table`, or NONE
@group(0) @binding(5) var<storage, read_write> table: array<u32>; // a row for each query, of level + 1

const TILE = 512u; // nodes; an invocation meets at most 64 of them, so no byte overflows

var<workgroup> grew: array<atomic<u32>, TILE>;
var<workgroup> counts: array<atomic<u32>, 1024>; // at 32 * bit + word, which spreads neighbours over the banks
var<workgroup> shared_node_count: u32;

fn record(node: u32, word: u32, fresh: u32) {
    var column = node;
    if HAS_TARGETS { column = columns[node]; }
    if column == NONE { return; }
    for (var bits = fresh; bits != 0u; bits &= bits - 1u) {
        let query = 32u * word + firstTrailingBit(bits);
        table[query * batch.column_count + column] = batch.level + 1u;
        if HAS_TARGETS { atomicAdd(&batch.hits[query], 1u); }
    }
}

// `bytes[k]` has the counts of bits first + k, + 8, + 16 and + 24.
fn add_counts(bytes: vec4<u32>, first: u32, word: u32) {
    for (var shift = 0u; shift < 32u && any(bytes != vec4(0u)); shift += 8u) {
        let at = 32u * (first + shift + QUAD) + word;
        let count = (bytes >> vec4(shift)) & vec4(255u);
        atomicAdd(&counts[at.x], count.x);
        atomicAdd(&counts[at.y], count.y);
        atomicAdd(&counts[at.z], count.z);
        atomicAdd(&counts[at.w], count.w);
    }
}

@compute @workgroup_size(256)
fn main(
    @builtin(local_invocation_index) local: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    for (var at = local; at < 1024u; at += 256u) { atomicStore(&counts[at], 0u); }
    atomicStore(&grew[local], 0u);
    atomicStore(&grew[local + 256u], 0u);
    if local == 0u { shared_node_count = batch.place_count; }
    let node_count = workgroupUniformLoad(&shared_node_count);
    if local == 0u && group.x == 0u { batch.finished = next[node_count * WORDS] + 1u; }
    let word = local % WORDS;
    for (var base = group.x * TILE; base < node_count; base += grid.x * TILE) {
        var low = vec4(0u);
        var high = vec4(0u);
        var moving = 0u;
        for (var node = base + local / WORDS; node < min(base + TILE, node_count); node += 256u / WORDS) {
            let old = seen[node * WORDS + word];
            let fresh = next[node * WORDS + word] & ~old;
            if fresh == 0u { continue; }
            seen[node * WORDS + word] = old | fresh;
            atomicStore(&grew[node - base], 1u);
            if STATES && node >= batch.stride {
                moving |= fresh;
                continue;
            }
            low += (vec4(fresh) >> QUAD) & vec4(0x01010101u);
            high += (vec4(fresh) >> (QUAD + 4u)) & vec4(0x01010101u);
            if HAS_TABLE { record(node, word, fresh); }
        }
        if STATES && (moving & ~atomicLoad(&batch.moving[word])) != 0u { atomicOr(&batch.moving[word], moving); }
        add_counts(low, 0u, word);
        add_counts(high, 4u, word);
        workgroupBarrier();
        if local < TILE / 32u && base + 32u * local < node_count {
            var bits = 0u;
            for (var bit = 0u; bit < 32u; bit++) { bits |= atomicExchange(&grew[32u * local + bit], 0u) << bit; }
            changed[base / 32u + local] = bits;
        }
        workgroupBarrier();
    }
    for (var at = local; at < 1024u; at += 256u) {
        let count = atomicLoad(&counts[at]);
        if count != 0u { atomicAdd(&batch.counts[at % 32u * 32u + at / 32u], count); }
    }
}
