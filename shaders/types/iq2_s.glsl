// 256 weights. Each 8 have a 10-bit codebook index and a byte of signs; each 16 have a 4-bit scale.
#ifndef SPANS
BLOCK_LAYOUT(2) buffer Block {
    float16_t scale;
    uint8_t entries[32], signs[32], entry_high_bits[8], group_scales[8];
};

#if PAIR_DECODE
WEIGHT decode(Block block, uint i) {
    const uint group = (i & 0xE0u) >> 5, octet = (i & 0xF8u) >> 3;
    const uint group_scale = uint(block.group_scales[group]) >> ((i & 0x10u) >> 2) & 0x0Fu;
    const uint high = uint(block.entry_high_bits[group]) >> ((i & 0x18u) >> 2) & 3;
    const uint word = codebook[2 * (uint(block.entries[octet]) | high << 8) + ((i & 4) >> 2)];
    const float scale = float(block.scale) * 0.25 * (0.5 + float(group_scale));
    return signed_pair(scale, word >> ((i & 2) << 3), uint(block.signs[octet]) >> (i & 6))[i & 1];
}
#else
WEIGHT decode(Block block, uint i) {
    const uint pair = i / 2 % 128, group = pair / 16, octet = pair / 4;
    const uint group_scale = uint(block.group_scales[group]) >> (4 * (pair / 8 % 2)) & 0x0Fu;
    const uint high = uint(block.entry_high_bits[group]) >> (2 * (octet % 4)) & 3;
    const uint word = codebook[2 * (uint(block.entries[octet]) | high << 8) + pair % 4 / 2];
    const float scale = float(block.scale) * 0.25 * (0.5 + float(group_scale));
    const uint8_t signs = block.signs[octet] >> (2 * (pair % 4));
    return WEIGHT(scale * signed_pair_8_bit(unpack8(unpack16(word)[pair % 2]), signs)[i % 2]);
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
    return Piece(load_short_window(span.offset + 8 * quarter), load_short_window(span.offset + 32 + 8 * quarter),
                 load_2_bytes(span.offset + 66 + 2 * quarter), load_2_bytes(span.offset + 74 + 2 * quarter));
}
uint quad_position(uint quarter, uint step) { return 64 * quarter + 4 * step; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint group = step / 8, octet = step / 2;
    const uint high = piece.entry_high_bits >> 2 * octet & 3;
    const uint entry = byte_in(word_at(piece.entries, 2 + 4 * group), octet % 4) | high << 8;
    const uint signs = byte_in(word_at(piece.signs, 2 + 4 * group), octet % 4);
    const float scale = half_in(header) * 0.25 * (0.5 + float(piece.group_scales >> step / 4 * 4 & 0x0Fu));
    return scaled(signed_bytes(codebook[entry][step % 2], signs, step % 2), scale);
}
#endif
