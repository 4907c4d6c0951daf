// 256 weights in 8 groups of 32. Each 8 have an 11-bit codebook index. A group's 16 bits are the top three bits
// of its four indices, a 3-bit scale, and the sign of the eighth.
#include "ternary.glsl"

#ifndef SPANS
BLOCK_LAYOUT(2) buffer Block { float16_t scale; uint8_t entries[32]; uint16_t groups[8]; };

WEIGHT decode(Block block, uint i) {
    const uint group = uint(block.groups[(i & 0xE0u) >> 5]);
    const uint entry = uint(block.entries[(i & 0xF8u) >> 3]) | (group >> 3 * ((i & 0x18u) >> 3) & 7) << 8;
    const WEIGHT scale = WEIGHT(block.scale) * byte_pair(group >> 11 & 0x0Eu | 1).x;
    return (ternary_pair(entry, group >= 0x8000u, i) * scale)[i & 1];
}

#else
// A quarter is 64 consecutive weights. The window starts two bytes early.
#define Header uint
struct Piece { Window entries; uvec2 groups; };
#define QUAD_ORDER xzyw
const uint PIECES = 1;

Header load_header(Span span, uint quarter) { return load_2_bytes(span.offset); }
Piece load_piece(Span span, uint quarter, uint piece) {
    const uint groups = span.offset + 34 + 4 * quarter;
    return Piece(load_short_window(span.offset + 8 * quarter), uvec2(load_2_bytes(groups), load_2_bytes(groups + 2)));
}
uint quad_position(uint quarter, uint step) { return 64 * quarter + 4 * step; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint group = piece.groups[step / 8], octet = step / 2 % 4;
    const uint entry = byte_in(word_at(piece.entries, 2 + step / 8 * 4), octet) | (group >> 3 * octet & 7) << 8;
    return scaled(ternary_quad(entry, group >= 0x8000u, step % 2), half_in(header) * float(group >> 11 & 0x0Eu | 1));
}
#endif
