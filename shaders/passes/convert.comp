// B from f32 to f16, with each row filled up with zeros to a multiple of 8. One thread writes 8 values.
//
// The rows that `pad_n` adds are never written: whatever they hold reaches only outputs that are dropped.
// With EXPERTS, n counts the rows of D, and each one's row of B goes to the place that group.comp gave it.
#version 460
#include "launch.glsl"

layout(buffer_reference, buffer_reference_align = 4) restrict readonly buffer Singles { float values[]; };
layout(buffer_reference, buffer_reference_align = 16) restrict readonly buffer Quads { vec4 values[]; };
layout(buffer_reference, buffer_reference_align = 16) restrict writeonly buffer Runs { uvec4 values[]; };

#ifdef EXPERTS
#include "routes.glsl"
layout(push_constant) uniform Gathering {
    uvec2 source, target, routes_address;
    uint n, k, sharing_b, columns, width;
    START_OF_PIECE
};
#else
layout(push_constant) uniform Conversion { uvec2 source, target; uint n, k; START_OF_PIECE };
#define from run
#define to run
#endif

void main() {
    const uint run = workgroup_index() * THREADS + gl_LocalInvocationIndex, runs_in_row = divide_up(k, 8);
    if (run >= n * runs_in_row) return;
#ifdef EXPERTS
    const uint d_row = run / runs_in_row, place = RouteWords(routes_address).values[places_at(columns, width) + d_row];
    if (place >= n) return;
    const uint from = d_row / sharing_b * runs_in_row + run % runs_in_row, to = place * runs_in_row + run % runs_in_row;
#endif
    vec4 quads[2];
    if (k % 8 == 0) {
        quads = vec4[](Quads(source).values[2 * from], Quads(source).values[2 * from + 1]);
    } else {
        const uint row = from / runs_in_row, position = from % runs_in_row * 8;
        [[unroll]] for (uint e = 0; e < 8; e++) {
            quads[e / 4][e % 4] = 0;
            if (position + e < k) quads[e / 4][e % 4] = Singles(source).values[row * k + position + e];
        }
    }
    Runs(target).values[to] = uvec4(packHalf2x16(quads[0].xy), packHalf2x16(quads[0].zw),
                                    packHalf2x16(quads[1].xy), packHalf2x16(quads[1].zw));
}
