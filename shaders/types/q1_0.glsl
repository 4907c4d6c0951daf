// 128 weights, a bit each, lowest first: the scale where it is set, and minus the scale where not.
#ifndef SPANS
BLOCK_LAYOUT(2) buffer Block { float16_t scale; uint16_t bits[8]; };

WEIGHT decode(Block block, uint i) {
    return WEIGHT(int(uint(block.bits[i >> 4]) >> (i & 15u) & 1u) * 2 - 1) * WEIGHT(block.scale);
}

#else
// A quarter is half a block.
#define Header uint
#define Piece Window
#define QUAD_ORDER xzyw
const uint PIECES = 1;

Header load_header(Span span, uint quarter) { return load_2_bytes(block_offset(span, quarter / 2)); }
Piece load_piece(Span span, uint quarter, uint piece) {
    return load_short_window(block_offset(span, quarter / 2) + quarter % 2 * 8);
}
uint quad_position(uint quarter, uint step) { return 64 * quarter + 4 * step; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint four_bits = word_at(piece, 2 + step / 8 * 4) >> step % 8 * 4 & 0x0Fu;
    // One product moves each bit into a byte of its own, as 0 or 2.
    return scaled(quants_in(four_bits * 0x00408102u & 0x02020202u, 0, 2, 1), half_in(header));
}
#endif
