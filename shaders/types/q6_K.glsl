// 256 weights in 16 groups of 16: scale * group scale * (q - 32).
// Each 128 have 64 bytes of low nibbles and 32 bytes of high bit pairs.
#ifndef SPANS
BLOCK_LAYOUT(2) buffer Block { uint16_t nibbles[64]; uint16_t high_bits[32]; int8_t group_scales[16]; float16_t scale; };

WEIGHT decode(Block block, uint i) {
    const WEIGHT scale = WEIGHT(float(block.scale) * int(block.group_scales[(i & 0xF0u) >> 4]));
    const uint low = uint(block.nibbles[(i & 0x80u) >> 2 | (i & 0x3Eu) >> 1]) >> ((i & 0x40u) >> 4) & 0x0F0Fu;
    const uint high = uint(block.high_bits[(i & 0x80u) >> 3 | (i & 0x1Eu) >> 1]) >> ((i & 0x60u) >> 4) & 0x0303u;
    return ((byte_pair(low | high << 4) - WEIGHT(32)) * scale)[i & 1];
}

#else
// A quarter is the four groups that share 16 bytes of high bits. A piece is the nibbles of two of them.
struct Header { Window high_bits, group_scales; uint scale; };
#define Piece Window
#define QUAD_ORDER xzyw
const uint PIECES = 2;

Header load_header(Span span, uint quarter) {
    return Header(load_window(span.offset + 128 + 16 * quarter, 18),
                  load_short_window(span.offset + 192 + quarter / 2 * 8), load_2_bytes(span.offset + 208));
}
Piece load_piece(Span span, uint quarter, uint piece) {
    return load_window(span.offset + quarter / 2 * 64 + quarter % 2 * 16 + 32 * piece, 18);
}
uint quad_position(uint quarter, uint step) {
    return quarter / 2 * 128 + quarter % 2 * 16 + step % 2 * 64 + step / 8 * 32 + step / 2 % 4 * 4;
}

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint byte = step / 2 % 4 * 4, upper = step % 2, group = 2 * upper + step / 8;
    const uint low = word_at(piece, byte) >> 4 * upper, pairs = word_at(header.high_bits, byte);
    const uint high = group < 3 ? pairs << 4 - 2 * group : pairs >> 2;
    const uint group_scales = (word_at(header.group_scales, 4 * upper) ^ 0x80808080u) >> quarter % 2 * 8;
    const WEIGHT scale = WEIGHT(fields_in(group_scales, 0, 8, 128)[step / 8]) * WEIGHT(half_in(header.scale));
    return Quad(quants_in(low & 0x0F0F0F0Fu | high & 0xF0F0F0F0u, 0, 6, 32), scale, WEIGHT(0));
}
#endif
