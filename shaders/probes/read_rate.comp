// The device's ceiling for memory: reads a buffer once, 16 bytes at a time, and does nothing with it.
#version 460
#include "launch.glsl"

layout(constant_id = 1) const uint LOADS = 8;  // for each thread

layout(buffer_reference, buffer_reference_align = 16) restrict readonly buffer Source { uvec4 values[]; };
layout(buffer_reference, buffer_reference_align = 4) restrict writeonly buffer Totals { uint values[]; };
layout(push_constant) uniform Rate { uvec2 source, totals; uint workgroups; };

void main() {
    if (workgroup_index() >= workgroups) return;
    uvec4 total = uvec4(0);
    [[unroll]] for (uint load = 0; load < LOADS; load++)
        total += Source(source).values[(workgroup_index() * LOADS + load) * THREADS + gl_LocalInvocationIndex];
    // Next to never true, but the compiler cannot know, and so keeps the loads.
    if (total.x + total.y + total.z + total.w == 1) Totals(totals).values[0] = 1;
}
