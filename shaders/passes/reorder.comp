// The conversion pass of `fragment`: B from f32 to f16, reordered. One thread writes 8 values.
//
// The result, at d_address, is laid out by span, then by row of B, so that a tile's share of a span is
// contiguous. The rows from n to b_rows are never written: they reach only outputs that are dropped.
#version 460
#define SPANS
#include "operands.glsl"
#include "reordering.glsl"

layout(buffer_reference, buffer_reference_align = 16) restrict writeonly buffer Words { uvec4 values[]; };

void main() {
    const uint index = workgroup_index() * THREADS + gl_LocalInvocationIndex, spans = divide_up(k, SPAN);
    const uint word = index % SPAN_WORDS, span = index / SPAN_WORDS % spans, column = index / SPAN_WORDS / spans;
    if (column >= n) return;
    const Step step = load_step(column, span, word / 2);
    Words(d_address).values[(span * b_rows + column) * SPAN_WORDS + word] =
        mix(reordered(step, 0), reordered(step, 1), bvec4(word % 2 == 1));
}
