// q4_K with a fifth bit: bit g of byte j of `fifth_bits` belongs to element j of group g.
#ifndef SPANS
BLOCK_LAYOUT(16) buffer Block { uvec4 header; uint fifth_bits[8]; uint nibbles[32]; };

WEIGHT decode(Block block, uint i) {
    const WEIGHT2 group = scale_and_offset(block.header, i);
    const uint low = block.nibbles[(i & 0xC0u) >> 3 | (i & 0x1Cu) >> 2] >> ((i & 0x20u) >> 3) & 0x0F0F0F0Fu;
    const uint high = block.fifth_bits[(i & 0x1Cu) >> 2] >> ((i & 0xE0u) >> 5) & 0x01010101u;
    return fma(byte_pair((low | high << 4) >> ((i & 2) << 3)), group.xx, group.yy)[i & 1];
}

#else
// A quarter is two groups, in two pieces. All quarters read the same fifth bits.
#define Header uvec4
struct Piece { uvec4 nibbles, fifth_bits; };
#define QUAD_ORDER xzyw
#define HAS_MINIMUM
const uint PIECES = 2;

Header load_header(Span span, uint quarter) { return load_16_bytes(span.offset); }
Piece load_piece(Span span, uint quarter, uint piece) {
    const uint offset = span.offset + 16 * piece;
    return Piece(load_16_bytes(offset + 48 + 32 * quarter), load_16_bytes(offset + 16));
}
uint quad_position(uint quarter, uint step) { return 64 * quarter + step % 2 * 32 + step / 2 * 4; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint word = step / 2 % 4, odd = step % 2;
    const uint low = piece.nibbles[word] >> 4 * odd, high = piece.fifth_bits[word] >> 2 * quarter << 4 - odd;
    return in_group(quants_in(low & 0x0F0F0F0Fu | high & 0xF0F0F0F0u, 0, 5, 0), header, quarter, odd);
}
#endif
