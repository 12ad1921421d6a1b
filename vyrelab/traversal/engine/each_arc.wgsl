// Passes over every arc, a slice of the spans to a dispatch. The kernel brings `visit`, which LANES
// invocations call for each span, with the number of the pass.

struct Progress { node_count: u32, span_count: u32, slices_done: u32 }

@group(0) @binding(0) var<storage, read_write> progress: Progress;
@group(0) @binding(1) var<storage, read> offsets: array<u32>;
@group(0) @binding(2) var<storage, read> targets: array<u32>;
@group(0) @binding(3) var<storage, read> classes: array<u32>;

struct Parameters { slice: u32 } // DirectX takes an immediate only as a struct
var<immediate> parameters: Parameters;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x == 0u { progress.slices_done += 1u; }
    let slices = (progress.span_count + SLICE - 1u) / SLICE;
    let number = parameters.slice % slices * SLICE + id.x / LANES;
    if number >= progress.span_count { return; }
    visit(span_of(number, progress.node_count), id.x % LANES, parameters.slice / slices);
}
