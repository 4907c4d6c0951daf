// 32 weights: scale * q, each q a signed byte.
#ifndef SPANS
BLOCK_LAYOUT(2) buffer Block { float16_t scale; uint16_t bytes[16]; };

WEIGHT decode(Block block, uint i) {
    const uint quants_plus_128 = uint(block.bytes[(i & 0x1Eu) >> 1]) ^ 0x8080u;
    return ((byte_pair(quants_plus_128) - WEIGHT(128)) * WEIGHT(block.scale))[i & 1];
}

#elif defined(WHOLE_QUARTERS)
#include "block_pairs.glsl"

uint quad_position(uint quarter, uint step) { return 64 * quarter + 4 * step; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint word = quants_of(piece, quarter, step / 8, step % 8);
    return scaled(quants_in(word ^ 0x80808080u, 0, 8, 128), scale_of(piece, quarter, step / 8));
}

#else
// A piece is a block.
#define Header bool
#define Piece Window
#define QUAD_ORDER xzyw
const uint PIECES = 2;

Header load_header(Span span, uint quarter) { return false; }
Piece load_piece(Span span, uint quarter, uint piece) {
    return load_window(block_offset(span, 4 * piece + quarter), 34);
}
uint quad_position(uint quarter, uint step) { return step / 8 * 128 + 32 * quarter + step % 8 * 4; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    return scaled(quants_in(word_at(piece, 2 + step % 8 * 4) ^ 0x80808080u, 0, 8, 128), half_in(word_at(piece, 0)));
}
#endif
