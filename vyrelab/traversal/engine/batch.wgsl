// The state of a batch: up to 1,024 searches at once, after Then et al., "The More the Merrier: Efficient Multi-Source
// Graph Traversal", 2014.
//
// `seen`, `next` and `blocked` have a row of WORDS words for each node, with a bit for each query, and a last row of
// zeros. A level is two dispatches: gather ORs the rows of each node's in-neighbours into `next`, and tally moves what
// is new into `seen`. No frontier is kept: the older bits of a row have been passed on already, and change nothing.
// `changed` has a bit for each node whose row grew in the last level, so that gather reads only those rows.
//
// With STATES the rows are of places (product.py), all queries take the same moves, and `permits` holds their table.
//
// Every loop here is short enough for Mesa 22.3, whatever the graph.

const LANES = WORDS / 4u;

struct Batch {
    counts: array<Counter, 1024>, // nodes reached by each query
    hits: array<Counter, 1024>, // and of those, the ones that have a column in the table of levels
    moving: array<Counter, 32>, // with STATES: the queries that this level took to a place outside state 0
    live: array<vec4<u32>, 8>, // the queries still running
    level: u32,
    node_count: u32,
    span_count: u32,
    column_count: u32,
    place_count: u32,
    stride: u32,
    // Levels run. Gather leaves its level in the last row of `next`, and tally adds 1, so neither is dropped unseen.
    finished: u32,
    permits: array<vec4<u32>>, // a row for each class of arc, or for each bit of a mask
}

@group(0) @binding(0) var<storage, read_write> batch: Batch;
