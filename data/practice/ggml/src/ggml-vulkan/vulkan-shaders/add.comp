#version 460
// D = B + addend, or else SiLU(B) * addend. One output a thread.
#include "operands.glsl"

void main() {
    uint at = gl_GlobalInvocationID.y * p.m + gl_GlobalInvocationID.x;
    if (gl_GlobalInvocationID.x >= p.m) return;
    float b = uintBitsToFloat(p.b.at[at]);
    p.d.at[at] = p.has_addend ? b + p.addend.at[at] : b / (1 + exp(-b)) * p.addend.at[at];
}
