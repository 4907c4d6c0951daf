// The device's ceiling for arithmetic: multiplies and nothing else, with no memory traffic.
// With MATRICES, a subgroup does CHAINS matrix multiplies a round. Without, a thread does 4 * CHAINS scalar ones.
#version 460
#if MATRICES
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#endif
#include "launch.glsl"

layout(buffer_reference, buffer_reference_align = 4) restrict writeonly buffer Totals { float values[]; };
layout(push_constant) uniform Rate { uvec2 totals; uint rounds, impossible_bits; };

const uint CHAINS = 8;  // independent of each other, so that none waits for its last result

// Small, and different for every lane and element: a card draws less power on zeros, and runs faster.
float operand(uint seed) { return float((gl_LocalInvocationIndex * 37 + seed * 101 + rounds) % 255) / 512 - 0.25; }

#if MATRICES
layout(constant_id = 1) const uint TM = 16;
layout(constant_id = 2) const uint TN = 16;
layout(constant_id = 3) const uint TK = 16;
#define SUMS coopmat<float, gl_ScopeSubgroup, TM, TN, gl_MatrixUseAccumulator>

float work() {
    coopmat<float16_t, gl_ScopeSubgroup, TM, TK, gl_MatrixUseA> a;
    coopmat<float16_t, gl_ScopeSubgroup, TK, TN, gl_MatrixUseB> b;
    SUMS sums[CHAINS];
    [[unroll]] for (uint e = 0; e < a.length(); e++) a[e] = float16_t(operand(e));
    [[unroll]] for (uint e = 0; e < b.length(); e++) b[e] = float16_t(operand(e + 64));
    [[unroll]] for (uint i = 0; i < CHAINS; i++) sums[i] = SUMS(i);
    for (uint round = 0; round < rounds; round++)
        [[unroll]] for (uint i = 0; i < CHAINS; i++) sums[i] = coopMatMulAdd(a, b, sums[i]);
    float total = 0;
    [[unroll]] for (uint i = 0; i < CHAINS; i++)
        [[unroll]] for (uint e = 0; e < sums[i].length(); e++) total += sums[i][e];
    return total;
}
#else
float work() {
    const float a = operand(0), b = operand(1);
    vec4 sums[CHAINS];
    [[unroll]] for (uint i = 0; i < CHAINS; i++) sums[i] = vec4(0, 1, 2, 3) + 4 * i;
    for (uint round = 0; round < rounds; round++)
        [[unroll]] for (uint i = 0; i < CHAINS; i++) sums[i] = fma(sums[i], vec4(a), vec4(b));
    vec4 total = vec4(0);
    [[unroll]] for (uint i = 0; i < CHAINS; i++) total += sums[i];
    return total.x + total.y + total.z + total.w;
}
#endif

void main() {
    const float total = work();
    // Never true, but the compiler cannot know, and so keeps the work. It may take any float to be finite, and
    // would then fold a test for infinity away, and all the work with it.
    if (floatBitsToUint(total) == impossible_bits) Totals(totals).values[0] = total;
}
