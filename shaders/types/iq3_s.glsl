// 256 weights. Each 4 have a 9-bit codebook index, each 8 a byte of signs, each 32 a 4-bit scale.
#ifndef SPANS
BLOCK_LAYOUT(2) buffer Block {
    float16_t scale;
    uint8_t entries[64], entry_high_bits[8], signs[32], group_scales[4];
};

#if PAIR_DECODE
WEIGHT decode(Block block, uint i) {
    const uint group_scale = uint(block.group_scales[(i & 0xC0u) >> 6]) >> ((i & 0x20u) >> 3) & 0x0Fu;
    const uint high = uint(block.entry_high_bits[(i & 0xE0u) >> 5]) >> ((i & 0x1Cu) >> 2) & 1;
    const uint word = codebook[uint(block.entries[(i & 0xFCu) >> 2]) | high << 8];
    const uint signs = uint(block.signs[(i & 0xF8u) >> 3]) >> (i & 6);
    const float scale = float(block.scale) * float(1 + 2 * group_scale);
    return signed_pair(scale, word >> ((i & 2) << 3), signs)[i & 1];
}
#else
WEIGHT decode(Block block, uint i) {
    const uint pair = i / 2 % 128, quad = pair / 2, group = pair / 16;
    const uint group_scale = uint(block.group_scales[group / 2]) >> (4 * (group % 2)) & 0x0Fu;
    const uint high = uint(block.entry_high_bits[group]) >> (quad % 8) & 1;
    const uint word = codebook[uint(block.entries[quad]) | high << 8];
    const uint8_t signs = block.signs[pair / 4] >> (2 * (pair % 4));
    const float scale = float(block.scale) * float(1 + 2 * group_scale);
    return WEIGHT(scale * signed_pair_8_bit(LOW_BYTES(word >> (16 * (pair % 2))), signs)[i % 2]);
}
#endif

#else
// A quarter is 64 consecutive weights. Each window starts two bytes early.
#define Header uint
struct Piece { Window entries, signs; uint entry_high_bits, group_scales; };
#define QUAD_ORDER xzyw
const uint PIECES = 1;

Header load_header(Span span, uint quarter) { return load_2_bytes(span.offset); }
Piece load_piece(Span span, uint quarter, uint piece) {
    return Piece(load_window(span.offset + 16 * quarter, 18), load_short_window(span.offset + 72 + 8 * quarter),
                 load_2_bytes(span.offset + 66 + 2 * quarter), load_2_bytes(span.offset + 106 + quarter / 2 * 2));
}
uint quad_position(uint quarter, uint step) { return 64 * quarter + 4 * step; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint high = piece.entry_high_bits >> step & 1;
    const uint entry = byte_in(word_at(piece.entries, 2 + step / 4 * 4), step % 4) | high << 8;
    const uint signs = byte_in(word_at(piece.signs, 2 + step / 8 * 4), step / 2 % 4);
    const uint group_scale = piece.group_scales >> quarter % 2 * 8 >> step / 8 * 4 & 0x0Fu;
    return scaled(signed_bytes(codebook[entry], signs, step % 2), half_in(header) * float(1 + 2 * group_scale));
}
#endif
