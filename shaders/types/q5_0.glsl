// 32 weights: scale * (q - 16). The nibbles are as in q4_0, and bit j of `fifth_bits` belongs to element j.
#ifndef SPANS
BLOCK_LAYOUT(2) buffer Block { float16_t scale; uint16_t fifth_bits[2]; uint16_t nibbles[8]; };

WEIGHT decode(Block block, uint i) {
    const uint low = uint(block.nibbles[(i & 0x0Eu) >> 1]) >> ((i & 0x10u) >> 2);
    const uint quants = with_fifth_bits(low, uint(block.fifth_bits[(i & 0x10u) >> 4]) >> (i & 0x0Eu));
    return ((byte_pair(quants) - WEIGHT(16)) * WEIGHT(block.scale))[i & 1];
}

#else
// A piece is a block. The window starts with the fifth bits of the high nibbles.
#define Header bool
struct Piece { uint scale, early_fifth_bits; Window rest; };
#define QUAD_ORDER xzyw
const uint PIECES = 2;

Header load_header(Span span, uint quarter) { return false; }
Piece load_piece(Span span, uint quarter, uint piece) {
    const uint offset = block_offset(span, 4 * piece + quarter);
    return Piece(load_2_bytes(offset), load_2_bytes(offset + 2), load_window(offset + 4, 18));
}
uint quad_position(uint quarter, uint step) { return step / 8 * 128 + 32 * quarter + step % 2 * 16 + step / 2 % 4 * 4; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint byte = step / 2 % 4 * 4, fifth_bits = step % 2 == 0 ? piece.early_fifth_bits : word_at(piece.rest, 0);
    const uint quants = with_fifth_bits(word_at(piece.rest, 2 + byte) >> step % 2 * 4, fifth_bits >> byte);
    return scaled(quants_in(quants, 0, 5, 16), half_in(piece.scale));
}
#endif
