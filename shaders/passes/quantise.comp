// The first pass of the integer paths: B from f32 to 8 bits, at d_address, as runs.glsl lays it out.
// One thread writes one run.
#version 460
#define SPANS
#include "operands.glsl"
#include "runs.glsl"

BLOCK_LAYOUT(16) buffer FloatQuads { vec4 values[]; };
layout(buffer_reference, buffer_reference_align = 16) restrict writeonly buffer Words { uint values[]; };

const float LEAST = 1e-35;  // 127 over anything smaller could overflow

vec4 quad_at(uint row, uint position) { return FloatQuads(b_address).values[(row * k + position) / 4]; }

// By the bits, since max() of floats may drop a NaN, which must reach the result.
float largest_in_block(uint row, uint position) {
    uvec4 bits = uvec4(0);
    [[unroll]] for (uint e = 0; e < 32; e += 4)
        bits = max(bits, floatBitsToUint(quad_at(row, (position & ~31u) + e)) & 0x7FFFFFFFu);
    return uintBitsToFloat(max(max(bits.x, bits.y), max(bits.z, bits.w)));
}

void main() {
    const uint index = workgroup_index() * THREADS + gl_LocalInvocationIndex, spans = divide_up(k, SPAN);
    const uint quarter = index % 4, run = index / 4 % RUNS, span = index / 4 / RUNS % spans, row = index / 4 / RUNS / spans;
    if (row >= n) return;
    Words words = Words(advance(d_address, 16 * SPAN_LINES * (row * spans + span)));

    // A run beyond k is all zeros.
    const uint start = span * SPAN + quad_position(quarter, step_of(run, 0));
    const float largest = start < k ? largest_in_block(row, start) : 0;
    const float scale = largest / 127, inverse = largest >= LEAST ? 127 / largest : 0;
    int sum = 0;
    [[unroll]] for (uint quad = 0; quad < RUN_STEPS; quad++) {
        const uint position = span * SPAN + quad_position(quarter, step_of(run, quad));
        const ivec4 quants = start < k ? ivec4(roundEven(quad_at(row, position) * inverse)) : ivec4(0);
        const uvec4 bytes = (uvec4(quants) & 0xFFu) << uvec4(0, 8, 16, 24);
        const uint place = run * RUN_STEPS + quad;
        words.values[4 * (place / 4 * 4 + quarter) + place % 4] = bytes.x | bytes.y | bytes.z | bytes.w;
        sum += quants.x + quants.y + quants.z + quants.w;
    }
    const uint scales = 4 * (QUANT_LINES + run / 2 * 4 + quarter) + run % 2 * 2;
    words.values[scales] = floatBitsToUint(scale * QUANT_UNIT);
    words.values[scales + 1] = floatBitsToUint(scale * sum);
}
