// 256 weights. Each 4 have a codebook index of a byte; each 32 have a word of 4 x 7 sign bits and a 4-bit scale.
#ifndef SPANS
#if PAIR_DECODE
BLOCK_LAYOUT(2) buffer Block { float16_t scale; uint8_t entries[64]; uint16_t signs_and_scales[16]; };

WEIGHT decode(Block block, uint i) {
    const uint at = (i & 0xE0u) >> 4;
    const uint tail = pack32(u16vec2(block.signs_and_scales[at], block.signs_and_scales[at + 1]));
    const uint signs = with_parity(bitfieldExtract(tail, int(7 * ((i & 0x18u) >> 3)), 7));
    const uint word = codebook[uint(block.entries[(i & 0xFCu) >> 2])];
    const float scale = float(block.scale) * 0.5 * (0.5 + float(tail >> 28));
    return signed_pair(scale, word >> ((i & 2) << 3), signs >> (i & 6))[i & 1];
}
#else
BLOCK_LAYOUT(2) buffer Block { float16_t scale; uint8_t entries[64]; uint8_t signs_and_scales[32]; };

WEIGHT decode(Block block, uint i) {
    const uint pair = i / 2 % 128, at = 4 * (pair / 16);
    const uint tail = pack32(u8vec4(block.signs_and_scales[at], block.signs_and_scales[at + 1],
                                    block.signs_and_scales[at + 2], block.signs_and_scales[at + 3]));
    const uint8_t signs = uint8_t(with_parity(bitfieldExtract(tail, int(7 * (pair / 4 % 4)), 7)) >> (2 * (pair % 4)));
    const uint word = codebook[uint(block.entries[pair / 2])];
    const float scale = float(block.scale) * 0.5 * (0.5 + float(tail >> 28));
    return WEIGHT(scale * signed_pair_8_bit(LOW_BYTES(word >> (16 * (pair % 2))), signs)[i % 2]);
}
#endif

#else
// A quarter is 64 consecutive weights. Each window starts two bytes early.
#define Header uint
struct Piece { Window entries, tails; };
#define QUAD_ORDER xzyw
const uint PIECES = 1;

Header load_header(Span span, uint quarter) { return load_2_bytes(span.offset); }
Piece load_piece(Span span, uint quarter, uint piece) {
    return Piece(load_window(span.offset + 16 * quarter, 18), load_short_window(span.offset + 64 + 8 * quarter));
}
uint quad_position(uint quarter, uint step) { return 64 * quarter + 4 * step; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint entry = byte_in(word_at(piece.entries, 2 + step / 4 * 4), step % 4);
    const uint tail = word_at(piece.tails, 2 + step / 8 * 4);
    const float scale = half_in(header) * 0.5 * (0.5 + float(tail >> 28));
    return scaled(signed_bytes(codebook[entry], eight_signs(tail >> step / 2 % 4 * 7), step % 2), scale);
}
#endif
