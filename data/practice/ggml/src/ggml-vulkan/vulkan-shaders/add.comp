#version 460
// All that is no matmul, one output a thread. k says which operation it is, and row_bytes holds a norm's epsilon.
#include "operands.glsl"

const uint ADD = 0, MUL = 2, GLU = 3, RMS_NORM = 4;

float b_at(uint column) { return uintBitsToFloat(p.b.at[gl_GlobalInvocationID.y * p.m + column]); }

void main() {
    uint column = gl_GlobalInvocationID.x, at = gl_GlobalInvocationID.y * p.m + column;
    if (column >= p.m) return;
    float b = b_at(column), squares = 0;
    if (p.k == ADD) p.d.at[at] = b + p.addend.at[at];
    if (p.k == MUL) p.d.at[at] = b * p.addend.at[column];
    if (p.k == GLU) p.d.at[at] = b / (1 + exp(-b)) * p.addend.at[at];
    if (p.k != RMS_NORM) return;
    for (uint other = 0; other < p.m; other++) squares += b_at(other) * b_at(other);
    p.d.at[at] = b * inversesqrt(squares / p.m + uintBitsToFloat(p.row_bytes));
}
