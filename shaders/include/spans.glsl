// What the second half of each file in types/ is built from: decoding for `fragment` and `matvec`.
//
// A row of A is cut into spans of 256 weights. Four lanes share a span, and each decodes its `quarter` in
// 16 steps of one quad: four consecutive weights. The type chooses which quads those are, so that a lane's
// bytes lie together. A dot product does not care, as long as B is met in the same order. For q4_0:
//
//   span      |<------------------- 256 weights of one row ------------------->|
//   block     |   0   |   1   |   2   |   3   |   4   |   5   |   6   |   7   |   32 weights each
//   quarter   |   0   |   1   |   2   |   3   |   0   |   1   |   2   |   3   |   whose lane decodes it
//   piece     |   0   |   0   |   0   |   0   |   1   |   1   |   1   |   1   |   which of that lane's loads
//             |       '-------------------------------------------------------.
//   quad      |  0-3  |  4-7  | 8-11  | 12-15 | 16-19 | 20-23 | 24-27 | 28-31 |   the weights of block 0
//   step      |   0   |   2   |   4   |   6   |   1   |   3   |   5   |   7   |   8 to 15 take piece 1
//
// A type gives:
//
//   PIECES                                        a quarter is loaded in this many equal parts: 1 to 16
//   Header load_header(Span, quarter)             what all steps need, such as scales
//   Piece load_piece(Span, quarter, piece)
//   Quad decode_quad(Header, Piece, quarter, step)
//   uint quad_position(quarter, step)             where in the span that quad starts: a quarter's part plus a step's
//   QUAD_ORDER                                    the order of a decoded quad, as a swizzle
//
// Loading only loads: arithmetic on its result would wait for memory, where the kernel wants to go on.
// `step` is a constant by the time it is compiled, so what several steps have in common is computed once.
//
// The host defines SOFTWARE, CODEBOOK_ENTRY_WORDS, and QUANT_BITS: 16 where the device has f16 arithmetic, and 8
// for the integer paths. A type serves all three by making its quants with quants_in, and its scales with fields_in.
// It defines WORDS_ONLY for a device that cannot load less than 32 bits. With WHOLE_QUARTERS, a kernel has the
// registers for a quarter in one piece, and a type may give another decoder that gains by that. IN_UNITS asks that
// one for the weights of units.glsl. REALIGNED asks for the decoder that realigning.glsl describes.

const uint SPAN = 256, STEPS = 16;

layout(constant_id = 2) const bool WHOLE_SPANS = true;  // k is a multiple of 256

// The steps are written out, because drivers ignore [[unroll]] on a loop this large, and the arrays that it
// indexes then move to slow memory. A software device would compile that for minutes, and gain little.
#if SOFTWARE
#define UNROLL_ON_GPU [[dont_unroll]]
#define EACH_STEP(take) [[dont_unroll]] for (uint step = 0; step < STEPS; step++) take(step)
#else
#define UNROLL_ON_GPU [[unroll]]
#define FOUR_STEPS(take, first) take(first); take(first + 1); take(first + 2); take(first + 3)
#define EACH_STEP(take) FOUR_STEPS(take, 0); FOUR_STEPS(take, 4); FOUR_STEPS(take, 8); FOUR_STEPS(take, 12)
#endif

#if QUANT_BITS == 16
#define QUANTS f16vec4
#elif QUANT_BITS == 8
#define QUANTS uint
#else
#define QUANTS vec4
#endif

// The weights are scale * quants - minimum. Quants are small integers, and exact in either precision.
struct Quad { QUANTS quants; WEIGHT scale, minimum; };

Quad scaled(QUANTS quants, float scale) { return Quad(quants, WEIGHT(scale), WEIGHT(0)); }

struct Span {
    uint offset;      // in bytes, from the start of A
    uint last_block;  // of the row, counted from this span
};

Span span_at(uint row, uint span) {
    const uint block = span * (SPAN / BLOCK_SIZE);
    return Span((row * a_stride + block) * BLOCK_BYTES, k / BLOCK_SIZE - 1 - block);
}

// A span that runs past the end of its row repeats the last block, and meets zeros in B there.
uint block_offset(Span span, uint block) {
    return span.offset + (WHOLE_SPANS ? block : min(block, span.last_block)) * BLOCK_BYTES;
}

BLOCK_LAYOUT(16) buffer Bytes16 { uvec4 values[]; };
BLOCK_LAYOUT(8) buffer Bytes8 { uvec2 values[]; };
BLOCK_LAYOUT(4) buffer Bytes4 { uint values[]; };

uvec4 load_16_bytes(uint offset) { return Bytes16(advance(a_address, offset)).values[0]; }
uvec2 load_8_bytes(uint offset) { return Bytes8(advance(a_address, offset)).values[0]; }
uint load_4_bytes(uint offset) { return Bytes4(advance(a_address, offset)).values[0]; }

#ifdef WORDS_ONLY
uint load_2_bytes(uint offset) {
    const uvec2 address = advance(a_address, offset);
    return Bytes4(ROUNDED_DOWN(address, 3u)).values[0] >> 8 * (address.x & 2) & 0xFFFFu;
}
#else
BLOCK_LAYOUT(2) buffer Bytes2 { uint16_t values[]; };
uint load_2_bytes(uint offset) { return uint(Bytes2(advance(a_address, offset)).values[0]); }
#endif

#include "windows.glsl"
#if QUANT_BITS == 8
#include "integers.glsl"
#else
#define FIELDS QUANTS
#define fields_in quants_in
#endif
#include "quads.glsl"
