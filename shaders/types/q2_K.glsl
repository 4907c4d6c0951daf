// 256 weights in 16 groups of 16: scale * q - minimum, each of those two times a nibble of the group's byte.
// Each 128 share 32 bytes, where byte j holds elements j, j + 32, j + 64 and j + 96 in two bits each.
#ifndef SPANS
BLOCK_LAYOUT(4) buffer Block { uint8_t groups[16]; uint bit_pairs[16]; uint scale_and_minimum; };

WEIGHT decode(Block block, uint i) {
    const uint nibbles = uint(block.groups[(i & 0xF0u) >> 4]);
    const WEIGHT2 group = WEIGHT2(unpackHalf2x16(block.scale_and_minimum))
                          * byte_pair((nibbles | nibbles << 4) & 0x0F0Fu);
    const uint quants = block.bit_pairs[(i & 0x80u) >> 4 | (i & 0x1Cu) >> 2] >> ((i & 0x60u) >> 4) & 0x03030303u;
    return fma(byte_pair(quants >> ((i & 2) << 3)), group.xx, -group.yy)[i & 1];
}

#else
// A quarter is the four groups that share 16 bytes.
struct Header { uvec2 groups; uint scale_and_minimum; };
#define Piece Window
#define QUAD_ORDER xzyw
#define HAS_MINIMUM
const uint PIECES = 1;

Header load_header(Span span, uint quarter) {
    const uint groups = span.offset + quarter / 2 * 8;
    return Header(uvec2(load_4_bytes(groups), load_4_bytes(groups + 4)), load_4_bytes(span.offset + 80));
}
Piece load_piece(Span span, uint quarter, uint piece) { return load_window(span.offset + 16 + 16 * quarter, 18); }
uint quad_position(uint quarter, uint step) {
    return quarter / 2 * 128 + quarter % 2 * 16 + step / 4 * 32 + step % 4 * 4;
}

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint group = step / 4, nibbles = header.groups[group / 2] >> quarter % 2 * 8;
    const WEIGHT2 line = WEIGHT2(unpackHalf2x16(header.scale_and_minimum))
                         * WEIGHT2(fields_in(nibbles, 0, 4, 0)[group % 2], fields_in(nibbles, 4, 4, 0)[group % 2]);
    return Quad(quants_in(aligned_word(piece, step % 4), 2 * group, 2, 0), line.x, line.y);
}
#endif
