// 32 weights: 2^(exponent - 128) * level, with the nibbles laid out as in q4_0.
#include "levels.glsl"

// The two smallest scales give 0: they are subnormal as f32, which a device may flush.
float scale_of(uint exponent) { return uintBitsToFloat(max(exponent, 1) - 1 << 23); }

#ifndef SPANS
BLOCK_LAYOUT(1) buffer Block { uint8_t exponent; uint8_t nibbles[16]; };

WEIGHT decode(Block block, uint i) {
    return WEIGHT(level(uint(block.nibbles[i & 0x0Fu]) >> ((i & 0x10u) >> 2)) * scale_of(uint(block.exponent)));
}

#else
// A piece is a block. It starts on any byte, so its words are shifted by bits that a window does not keep.
#define Header bool
struct Piece { Window bytes; uint shift; };
const uint PIECES = 2;

Header load_header(Span span, uint quarter) { return false; }
Piece load_piece(Span span, uint quarter, uint piece) {
    const uint offset = block_offset(span, 4 * piece + quarter);
    return Piece(load_window(offset, 18), (a_address.x + offset) % 4 * 8);
}
uint quad_position(uint quarter, uint step) { return step / 8 * 128 + 32 * quarter + step % 2 * 16 + step / 2 % 4 * 4; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint low = aligned_word(piece.bytes, step / 2 % 4), high = aligned_word(piece.bytes, step / 2 % 4 + 1);
    const uint nibbles = low >> 8 >> piece.shift | high << 24 - piece.shift;
    return scaled(levels_in(nibbles, step % 2), scale_of(aligned_word(piece.bytes, 0) >> piece.shift & 0xFFu));
}
#endif
