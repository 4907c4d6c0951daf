// 256 weights. Each 8 have a 9-bit codebook index and 7 sign bits; each 16 have a 4-bit scale.
#ifndef SPANS
BLOCK_LAYOUT(2) buffer Block { float16_t scale; uint16_t octets[32]; uint8_t group_scales[8]; };

WEIGHT decode(Block block, uint i) {
    const uint octet = uint(block.octets[(i & 0xF8u) >> 3]);
    const uint group_scale = uint(block.group_scales[(i & 0xE0u) >> 5]) >> ((i & 0x10u) >> 2) & 0x0Fu;
    const uint signs = with_parity(octet >> 9);
    const uint word = codebook[2 * (octet & 0x1FFu) + ((i & 4) >> 2)];
#if PAIR_DECODE
    const float scale = float(block.scale) * 0.25 * (0.5 + float(group_scale));
    return signed_pair(scale, word >> ((i & 2) << 3), signs >> (i & 6))[i & 1];
#else
    const WEIGHT scale = WEIGHT(block.scale) * WEIGHT(0.25) * (WEIGHT(0.5) + WEIGHT(group_scale));
    return scale * WEIGHT(unpack8(word)[i & 3]) * ((signs & 1u << (i & 7)) != 0 ? WEIGHT(-1) : WEIGHT(1));
#endif
}

#else
// A quarter is 64 consecutive weights. Each window starts two bytes early.
#define Header uint
struct Piece { Window octets; uint group_scales; };
#define QUAD_ORDER xzyw
const uint PIECES = 1;

Header load_header(Span span, uint quarter) { return load_2_bytes(span.offset); }
Piece load_piece(Span span, uint quarter, uint piece) {
    return Piece(load_window(span.offset + 16 * quarter, 18), load_2_bytes(span.offset + 66 + 2 * quarter));
}
uint quad_position(uint quarter, uint step) { return 64 * quarter + 4 * step; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint octet = word_at(piece.octets, 2 + step / 4 * 4) >> step / 2 % 2 * 16 & 0xFFFFu;
    const float scale = half_in(header) * 0.25 * (0.5 + float(piece.group_scales >> step / 4 * 4 & 0x0Fu));
    return scaled(signed_bytes(codebook[octet & 0x1FFu][step % 2], eight_signs(octet >> 9), step % 2), scale);
}
#endif
