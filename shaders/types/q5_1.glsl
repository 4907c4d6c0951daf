// 32 weights: scale * q + offset, with the bits laid out as in q5_0.
#ifndef SPANS
BLOCK_LAYOUT(8) buffer Block { float16_t scale, offset; uint fifth_bits; uint nibbles[4]; };

WEIGHT decode(Block block, uint i) {
    const uint low = block.nibbles[(i & 0x0Cu) >> 2] >> ((i & 0x10u) >> 2);
    const uint quants = with_fifth_bits(low, block.fifth_bits >> (i & 0x1Cu));
    return fma(byte_pair(quants >> ((i & 2) << 3)), WEIGHT2(block.scale), WEIGHT2(block.offset))[i & 1];
}

#else
// A piece is a block.
#define Header bool
struct Piece { uvec2 head; uvec4 nibbles; };
#define QUAD_ORDER xzyw
#define HAS_MINIMUM
const uint PIECES = 2;

Header load_header(Span span, uint quarter) { return false; }
Piece load_piece(Span span, uint quarter, uint piece) {
    const uint offset = block_offset(span, 4 * piece + quarter);
    return Piece(load_8_bytes(offset), uvec4(load_8_bytes(offset + 8), load_8_bytes(offset + 16)));
}
uint quad_position(uint quarter, uint step) { return step / 8 * 128 + 32 * quarter + step % 2 * 16 + step / 2 % 4 * 4; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint word = step / 2 % 4, upper = step % 2;
    const uint quants = with_fifth_bits(piece.nibbles[word] >> 4 * upper, piece.head.y >> 16 * upper + 4 * word);
    const WEIGHT2 line = WEIGHT2(unpackHalf2x16(piece.head.x));
    return Quad(quants_in(quants, 0, 5, 0), line.x, -line.y);
}
#endif
