// Decodes a quantised A to f16 once, for a `fragment` matmul in which many tiles read each row.
//
// The result, at d_address, has rows of whole spans. The quads lie where f16's own decoder looks for the same
// quarter and step, so the matmul meets the very weights that it would have decoded, and B keeps this type's order.
// One thread decodes a quarter: see spans.glsl.
#version 460
#define SPANS
#include "operands.glsl"
#include "halves.glsl"

layout(buffer_reference, buffer_reference_align = 16) restrict writeonly buffer Words { uvec4 values[]; };

uint quarter() { return gl_LocalInvocationIndex % 4; }

Header header;
Piece pieces[PIECES];
Words target;
uvec2 earlier;

// A word of the target holds two steps.
void take_step(uint step) {
    const Quad quad = decode_quad(header, pieces[step * PIECES / STEPS], quarter(), step);
    const f16vec4 weights = HALVES_OF(quad);
    const uvec2 halves = uvec2(packFloat2x16(weights.xy), packFloat2x16(weights.zw));
    if (step % 2 == 1) target.values[step / 2 * 4] = uvec4(earlier, halves);
    earlier = halves;
}

void main() {
    load_codebook();
    if (CODEBOOK_WORDS > 0) barrier();
    const uint index = (workgroup_index() * THREADS + gl_LocalInvocationIndex) / 4, spans = divide_up(k, SPAN);
    if (index >= m * spans) return;
    const Span source = span_at(index / spans, index % spans);
    header = load_header(source, quarter());
    [[unroll]] for (uint piece = 0; piece < PIECES; piece++) pieces[piece] = load_piece(source, quarter(), piece);
    target = Words(advance(d_address, 2 * SPAN * index + 16 * quarter()));
    EACH_STEP(take_step);
}
