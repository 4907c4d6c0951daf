// 256 weights in 16 groups of 16: scale * (group scale - 32) * (q - 4). The two low bits of q are laid out as in
// q2_K. Bit g of byte j of `third_bits` belongs to element 32 * g + j. A group scale has a nibble and a bit pair.
#ifndef SPANS
BLOCK_LAYOUT(2) buffer Block {
    uint16_t third_bits[16], bit_pairs[32];
    uint8_t scale_nibbles[8], scale_bit_pairs[4];
    float16_t scale;
};

WEIGHT decode(Block block, uint i) {
    const uint group_scale = uint(block.scale_nibbles[(i & 0x70u) >> 4]) >> ((i & 0x80u) >> 5) & 0x0Fu
                             | (uint(block.scale_bit_pairs[(i & 0x30u) >> 4]) >> ((i & 0xC0u) >> 5) & 3) << 4;
    const WEIGHT scale = WEIGHT(block.scale) * (byte_pair(group_scale).x - WEIGHT(32));
    const uint low = uint(block.bit_pairs[(i & 0x80u) >> 3 | (i & 0x1Eu) >> 1]) >> ((i & 0x60u) >> 4) & 0x0303u;
    const uint high = uint(block.third_bits[(i & 0x1Eu) >> 1]) >> ((i & 0xE0u) >> 5) & 0x0101u;
    return ((byte_pair(low | high << 2) - WEIGHT(4)) * scale)[i & 1];
}

#else
// A quarter is the four groups that share 16 bytes of bit pairs. The header is the block's last 18 bytes.
#define Header Window
struct Piece { Window third_bits, bit_pairs; };
#define QUAD_ORDER xzyw
const uint PIECES = 1;

Header load_header(Span span, uint quarter) { return load_window(span.offset + 92, 18); }
Piece load_piece(Span span, uint quarter, uint piece) {
    return Piece(load_window(span.offset + quarter % 2 * 16, 18), load_window(span.offset + 32 + 16 * quarter, 18));
}
uint quad_position(uint quarter, uint step) {
    return quarter / 2 * 128 + quarter % 2 * 16 + step / 4 * 32 + step % 4 * 4;
}

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint group = step / 4, byte = step % 4 * 4, mine = quarter / 2 * 4 + quarter % 2 * 8;
    const uint group_scales = word_at(header, 4 + group / 2 * 4) >> mine & 0x0F0F0F0Fu
                              | word_at(header, 12) >> mine << 4 - group / 2 * 2 & 0xF0F0F0F0u;
    const WEIGHT scale = WEIGHT(fields_in(group_scales, 0, 6, 32)[group % 2])
                         * WEIGHT(half_in(word_at(header, 14) >> 16));
    // The third bit moves to just above the pair, which then need not move.
    const uint pairs = word_at(piece.bit_pairs, byte) >> group / 2 * 4, shift = group % 2 * 2;
    const uint thirds = word_at(piece.third_bits, byte) >> quarter / 2 * 4, place = 0x04040404u << shift;
    return Quad(quants_in(pairs & ~place | thirds << 2 + shift - group & place, shift, 3, 4), scale, WEIGHT(0));
}
#endif
