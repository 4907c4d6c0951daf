// 256 weights in 8 groups of 32. A group has four codebook indices of a byte, each for 8 weights, then
// a word of 4 x 7 sign bits and a 4-bit scale.
#ifndef SPANS
struct Group { uint8_t entries[4]; uint16_t signs_and_scale[2]; };
BLOCK_LAYOUT(2) buffer Block { float16_t scale; Group groups[8]; };

WEIGHT decode(Block block, uint i) {
    const uint group = (i & 0xE0u) >> 5, octet = (i & 0x18u) >> 3;
    const uint tail = pack32(u16vec2(block.groups[group].signs_and_scale[0], block.groups[group].signs_and_scale[1]));
    const uint signs = with_parity(bitfieldExtract(tail, int(7 * octet), 7));
    const uint word = codebook[2 * uint(block.groups[group].entries[octet]) + ((i & 4) >> 2)];
#if PAIR_DECODE
    const float scale = float(block.scale) * 0.25 * (0.5 + float(tail >> 28));
    return signed_pair(scale, word >> ((i & 2) << 3), signs >> (i & 6))[i & 1];
#else
    const WEIGHT scale = WEIGHT(block.scale) * WEIGHT(0.25) * (WEIGHT(0.5) + WEIGHT(tail >> 28));
    return scale * WEIGHT(unpack8(word)[i & 3]) * ((signs & 1u << (i & 7)) != 0 ? WEIGHT(-1) : WEIGHT(1));
#endif
}

#else
// A quarter is 64 consecutive weights. Each window starts two bytes early.
#define Header uint
struct Piece { Window groups; };
#define QUAD_ORDER xzyw
const uint PIECES = 1;

Header load_header(Span span, uint quarter) { return load_2_bytes(span.offset); }
Piece load_piece(Span span, uint quarter, uint piece) {
    return Piece(load_window(span.offset + 16 * quarter, 18));
}
uint quad_position(uint quarter, uint step) { return 64 * quarter + 4 * step; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint group = step / 8, octet = step / 2 % 4;
    const uint entries = word_at(piece.groups, 2 + 8 * group), tail = word_at(piece.groups, 6 + 8 * group);
    const float scale = half_in(header) * 0.25 * (0.5 + float(tail >> 28));
    const uint signs = eight_signs(tail >> 7 * octet);
    return scaled(signed_bytes(codebook[byte_in(entries, octet)][step % 2], signs, step % 2), scale);
}
#endif
