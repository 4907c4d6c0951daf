#version 460
// D = B times A transposed, one output a thread.
#include "operands.glsl"
#include "decoders.glsl"

float activation(uint at) {
    return p.b_is_f16 ? unpackHalf2x16(p.b.at[at / 2])[at % 2] : uintBitsToFloat(p.b.at[at]);
}

void main() {
    uint row = gl_GlobalInvocationID.x, token = gl_GlobalInvocationID.y;
    if (row >= p.m) return;
    uint row_of_a = row + (p.has_ids ? p.ids.at[token] * p.m : 0);
    uint first_of_b = token / p.rows_of_d_for_one_of_b * p.k;
    float sum = p.has_addend ? p.addend.at[token * p.m + row] : 0.0;
    for (uint i = 0; i < p.k; i++) {
        sum += weight(row_of_a, i) * activation(first_of_b + i);
    }
    p.d.at[token * p.m + row] = sum;
}
