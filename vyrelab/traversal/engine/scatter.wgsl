// Scatter: OR a list of (word, bits) into a batch's rows, for its sources and its avoided nodes.

@group(0) @binding(0) var<storage, read> entries: array<vec2<u32>>;
@group(0) @binding(1) var<storage, read_write> rows: array<atomic<u32>>;

struct Parameters { count: u32 } // DirectX takes an immediate only as a struct
var<immediate> parameters: Parameters;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let at = id.x + 256u * grid.x * id.y;
    if at < parameters.count { atomicOr(&rows[entries[at].x], entries[at].y); }
}
