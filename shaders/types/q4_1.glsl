// 32 weights: scale * q + offset, with the nibbles laid out as in q4_0.
#ifndef SPANS
BLOCK_LAYOUT(4) buffer Block { float16_t scale, offset; uint16_t nibbles[8]; };

WEIGHT decode(Block block, uint i) {
    const uint quants = uint(block.nibbles[(i & 0x0Eu) >> 1]) >> ((i & 0x10u) >> 2) & 0x0F0Fu;
    return fma(byte_pair(quants), WEIGHT2(block.scale), WEIGHT2(block.offset))[i & 1];
}

#else
// A piece is a block. It starts on a multiple of 4, so the smaller window holds all 20 bytes.
#define Header bool
#define Piece Window
#define QUAD_ORDER xzyw
#define HAS_MINIMUM
const uint PIECES = 2;

Header load_header(Span span, uint quarter) { return false; }
Piece load_piece(Span span, uint quarter, uint piece) {
    return load_window(block_offset(span, 4 * piece + quarter), 18);
}
uint quad_position(uint quarter, uint step) { return step / 8 * 128 + 32 * quarter + step % 2 * 16 + step / 2 % 4 * 4; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const WEIGHT2 line = WEIGHT2(unpackHalf2x16(aligned_word(piece, 0)));
    return Quad(quants_in(aligned_word(piece, 1 + step / 2 % 4), step % 2 * 4, 4, 0), line.x, -line.y);
}
#endif
