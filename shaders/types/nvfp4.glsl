// 64 weights in 4 groups of 16: the group's scale * level. A group has 8 bytes, low nibbles first.
#include "levels.glsl"

// A scale is half an unsigned E4M3, whose NaN stands for 0. Moved into an f16, that is 256 times too small.
float scale_of(uint scales, uint group) {
    const uint bits = scales >> 8 * group & 0xFFu;
    return bits == 0x7Fu ? 0 : unpackHalf2x16((bits & 0x7Fu) << 7).x * 128;
}

#ifndef SPANS
BLOCK_LAYOUT(4) buffer Block { uint scales; uint nibbles[8]; };

WEIGHT decode(Block block, uint i) {
    const uint nibble = block.nibbles[(i & 0x30u) >> 3 | (i & 4) >> 2] >> ((i & 8) >> 1) >> ((i & 3) << 3);
    return WEIGHT(level(nibble)) * WEIGHT(scale_of(block.scales, (i & 0x30u) >> 4));
}

#else
// A quarter is a block. It starts on a multiple of 4, so the larger window holds all 36 bytes.
#define Header bool
#define Piece Window
const uint PIECES = 1;

Header load_header(Span span, uint quarter) { return false; }
Piece load_piece(Span span, uint quarter, uint piece) { return load_window(block_offset(span, quarter), 34); }
uint quad_position(uint quarter, uint step) { return 64 * quarter + 4 * step; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint group = step / 4, nibbles = aligned_word(piece, 1 + 2 * group + step % 2);
    return scaled(levels_in(nibbles, step / 2 % 2), scale_of(aligned_word(piece, 0), group));
}
#endif
