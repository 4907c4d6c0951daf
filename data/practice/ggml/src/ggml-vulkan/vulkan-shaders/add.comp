#version 460
// D = B + addend, one output a thread.
#include "operands.glsl"

void main() {
    uint at = gl_GlobalInvocationID.y * p.m + gl_GlobalInvocationID.x;
    if (gl_GlobalInvocationID.x < p.m) p.d.at[at] = uintBitsToFloat(p.b.at[at]) + p.addend.at[at];
}
