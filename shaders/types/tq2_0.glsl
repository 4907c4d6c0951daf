// 256 weights: scale * (q - 1), with the bit pairs laid out as in q2_K.
#ifndef SPANS
BLOCK_LAYOUT(2) buffer Block { uint16_t bit_pairs[32]; float16_t scale; };

WEIGHT decode(Block block, uint i) {
    const uint quants = uint(block.bit_pairs[(i & 0x80u) >> 3 | (i & 0x1Eu) >> 1]) >> ((i & 0x60u) >> 4) & 0x0303u;
    return ((byte_pair(quants) - WEIGHT(1)) * WEIGHT(block.scale))[i & 1];
}

#else
// A quarter is 16 bytes.
#define Header uint
#define Piece Window
#define QUAD_ORDER xzyw
const uint PIECES = 1;

Header load_header(Span span, uint quarter) { return load_2_bytes(span.offset + 64); }
Piece load_piece(Span span, uint quarter, uint piece) { return load_window(span.offset + 16 * quarter, 18); }
uint quad_position(uint quarter, uint step) {
    return quarter / 2 * 128 + quarter % 2 * 16 + step / 4 * 32 + step % 4 * 4;
}

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    return scaled(quants_in(word_at(piece, step % 4 * 4), step / 4 * 2, 2, 1), half_in(header));
}
#endif
