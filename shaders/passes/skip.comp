// Zeroes the rows of D whose id names no expert, as ggml does for -1, in each part of a split K. One thread takes a row.
//
// The matmul leaves those rows alone, so this runs beside it. Only a bundle has it: the lab refuses such ids.
#version 460
#include "launch.glsl"

layout(buffer_reference, buffer_reference_align = 4) restrict readonly buffer Ids { uint values[]; };
layout(buffer_reference, buffer_reference_align = 4) restrict writeonly buffer Singles { float values[]; };

layout(push_constant) uniform Skipping {
    uvec2 ids_address, d_address;
    uint m, d_rows, rows_together, ids_stride, matrices, part_stride, splits;
    START_OF_PIECE
};

void main() {
    const uint d_row = workgroup_index() * THREADS + gl_LocalInvocationIndex;
    if (d_row >= d_rows) return;
    if (Ids(ids_address).values[d_row / rows_together * ids_stride + d_row % rows_together] < matrices) return;
    for (uint split = 0; split < splits; split++)
        for (uint row = 0; row < m; row++) Singles(d_address).values[split * part_stride + d_row * m + row] = 0;
}
