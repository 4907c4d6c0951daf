// 64 weights, two bits each, lowest first: scale * (q - 1).
#ifndef SPANS
BLOCK_LAYOUT(2) buffer Block { float16_t scale; uint16_t bit_pairs[8]; };

WEIGHT decode(Block block, uint i) {
    const uint two = uint(block.bit_pairs[(i & 0x38u) >> 3]) >> ((i & 6u) << 1);
    return ((byte_pair(two & 3u | (two & 12u) << 6) - WEIGHT(1)) * WEIGHT(block.scale))[i & 1];
}

#else
// A quarter is a block, and a quad is a byte.
#define Header bool
#define Piece Window
#define QUAD_ORDER xzyw
const uint PIECES = 1;

Header load_header(Span span, uint quarter) { return false; }
Piece load_piece(Span span, uint quarter, uint piece) { return load_window(block_offset(span, quarter), 18); }
uint quad_position(uint quarter, uint step) { return 64 * quarter + 4 * step; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint twice = byte_in(word_at(piece, 2 + step / 4 * 4), step % 4) * 0x1001u;
    return scaled(quants_in(twice | twice << 6, 0, 2, 1), half_in(word_at(piece, 0)));
}
#endif
