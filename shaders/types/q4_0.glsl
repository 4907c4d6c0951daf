// 32 weights: scale * (q - 8). Byte j holds element j in its low nibble and element j + 16 in its high one.
#ifndef SPANS
BLOCK_LAYOUT(2) buffer Block { float16_t scale; uint16_t nibbles[8]; };

WEIGHT decode(Block block, uint i) {
    const uint quants = uint(block.nibbles[(i & 0x0Eu) >> 1]) >> ((i & 0x10u) >> 2) & 0x0F0Fu;
    return ((byte_pair(quants) - WEIGHT(8)) * WEIGHT(block.scale))[i & 1];
}

#elif defined(WHOLE_QUARTERS)
#include "block_pairs.glsl"

uint quad_position(uint quarter, uint step) { return 64 * quarter + step / 8 * 32 + step % 2 * 16 + step / 2 % 4 * 4; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint word = quants_of(piece, quarter, step / 8, step / 2 % 4);
    return scaled(quants_in(word, step % 2 * 4, 4, 8), scale_of(piece, quarter, step / 8));
}

#else
// A piece is a block.
#define Header bool
#define Piece Window
#define QUAD_ORDER xzyw
const uint PIECES = 2;

Header load_header(Span span, uint quarter) { return false; }
Piece load_piece(Span span, uint quarter, uint piece) {
    return load_window(block_offset(span, 4 * piece + quarter), 18);
}
uint quad_position(uint quarter, uint step) { return step / 8 * 128 + 32 * quarter + step % 2 * 16 + step / 2 % 4 * 4; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    return scaled(quants_in(word_at(piece, 2 + step / 2 % 4 * 4), step % 2 * 4, 4, 8), half_in(word_at(piece, 0)));
}
#endif
