// 32 weights: scale * level, with the nibbles laid out as in q4_0.
#include "levels.glsl"

#ifndef SPANS
BLOCK_LAYOUT(2) buffer Block { float16_t scale; uint16_t nibbles[8]; };

WEIGHT decode(Block block, uint i) {
    const uint nibble = uint(block.nibbles[(i & 0x0Eu) >> 1]) >> ((i & 0x10u) >> 2) >> ((i & 1) << 3);
    return WEIGHT(level(nibble)) * WEIGHT(block.scale);
}

#else
// A piece is a block.
#define Header bool
#define Piece Window
const uint PIECES = 2;

Header load_header(Span span, uint quarter) { return false; }
Piece load_piece(Span span, uint quarter, uint piece) {
    return load_window(block_offset(span, 4 * piece + quarter), 18);
}
uint quad_position(uint quarter, uint step) { return step / 8 * 128 + 32 * quarter + step % 2 * 16 + step / 2 % 4 * 4; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    return scaled(levels_in(word_at(piece, 2 + step / 2 % 4 * 4), step % 2), half_in(word_at(piece, 0)));
}
#endif
