// 256 weights in 8 groups of 32: scale * (group scale - 32) * level, each group's nibbles laid out as in q4_0.
#include "levels.glsl"

// The header is the f16 scale, the groups' high bit pairs, then their low nibbles.
float scale_of(uvec2 header, uint group) {
    const uint group_scale = header.y >> 4 * group & 0x0Fu | header.x >> 12 + 2 * group & 0x30u;
    return unpackHalf2x16(header.x).x * (float(group_scale) - 32);
}

#ifndef SPANS
BLOCK_LAYOUT(8) buffer Block { uvec2 header; uint nibbles[32]; };

WEIGHT decode(Block block, uint i) {
    const uint nibble = block.nibbles[(i & 0xE0u) >> 3 | (i & 0x0Cu) >> 2] >> ((i & 0x10u) >> 2) >> ((i & 3) << 3);
    return WEIGHT(level(nibble)) * WEIGHT(scale_of(block.header, (i & 0xE0u) >> 5));
}

#else
// A piece is a group.
#define Header uvec2
#define Piece uvec4
const uint PIECES = 2;

Header load_header(Span span, uint quarter) { return load_8_bytes(span.offset); }
Piece load_piece(Span span, uint quarter, uint piece) {
    const uint offset = span.offset + 8 + 16 * (4 * piece + quarter);
    return uvec4(load_8_bytes(offset), load_8_bytes(offset + 8));
}
uint quad_position(uint quarter, uint step) { return step / 8 * 128 + 32 * quarter + step % 2 * 16 + step / 2 % 4 * 4; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    return scaled(levels_in(piece[step / 2 % 4], step % 2), scale_of(header, step / 8 * 4 + quarter));
}
#endif
