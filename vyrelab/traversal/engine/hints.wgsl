// Once per graph: give each node a hint, the in-neighbour that a search is likely to reach first. That is taken to be
// the one with most in-arcs among its first 64. The top bit says that it is the only one, and NONE that there is none.

@group(0) @binding(0) var<storage, read> offsets: array<u32>;
@group(0) @binding(1) var<storage, read> targets: array<u32>;
@group(0) @binding(2) var<storage, read_write> hints: array<u32>;

struct Parameters { node_count: u32 } // DirectX takes an immediate only as a struct
var<immediate> parameters: Parameters;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let node = id.x + 256u * grid.x * id.y;
    if node >= arrayLength(&hints) { return; }
    var hint = NONE;
    if node < parameters.node_count {
        let start = offsets[node];
        let end = offsets[node + 1u];
        var most = 0u;
        for (var arc = start; arc < min(end, start + 64u); arc++) {
            let neighbour = targets[arc];
            let degree = offsets[neighbour + 1u] - offsets[neighbour];
            if degree >= most {
                most = degree;
                hint = neighbour;
            }
        }
        if end - start == 1u { hint |= 0x80000000u; }
    }
    hints[node] = hint;
}
