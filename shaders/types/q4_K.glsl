// 256 weights in 8 groups of 32: scale * q - minimum. Two groups share 32 bytes, low nibbles first.
#ifndef SPANS
BLOCK_LAYOUT(16) buffer Block { uvec4 header; uint nibbles[32]; };

WEIGHT decode(Block block, uint i) {
    const WEIGHT2 group = scale_and_offset(block.header, i);
    const uint quants = block.nibbles[(i & 0xC0u) >> 3 | (i & 0x1Cu) >> 2] >> ((i & 0x20u) >> 3) & 0x0F0F0F0Fu;
    return fma(byte_pair(quants >> ((i & 2) << 3)), group.xx, group.yy)[i & 1];
}

#elif defined(WHOLE_QUARTERS)
// A quarter is two groups. With all their bytes at hand, one group follows the other, and B is read in whole lines.
#define Header uvec4
struct Piece { uvec4 lines[2]; };
#define QUAD_ORDER xzyw
#define HAS_MINIMUM
const uint PIECES = 1;

Header load_header(Span span, uint quarter) { return load_16_bytes(span.offset); }
Piece load_piece(Span span, uint quarter, uint piece) {
    Bytes16 lines = Bytes16(advance(a_address, span.offset + 32 * quarter));
    return Piece(uvec4[](lines.values[1], lines.values[2]));
}
uint quad_position(uint quarter, uint step) { return 64 * quarter + 4 * step; }

#ifdef IN_UNITS
#include "units.glsl"
#endif

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint word = piece.lines[step / 4 % 2][step % 4], odd = step / 8;
#ifdef IN_UNITS
    return nibbles_in_units(word, header, quarter, odd);
#else
    return in_group(quants_in(word, 4 * odd, 4, 0), header, quarter, odd);
#endif
}

#else
// A quarter is two groups: 32 bytes, in two pieces.
#define Header uvec4
#define Piece uvec4
#define QUAD_ORDER xzyw
#define HAS_MINIMUM
const uint PIECES = 2;

Header load_header(Span span, uint quarter) { return load_16_bytes(span.offset); }
Piece load_piece(Span span, uint quarter, uint piece) {
    return load_16_bytes(span.offset + 16 + 32 * quarter + 16 * piece);
}
uint quad_position(uint quarter, uint step) { return 64 * quarter + step % 2 * 32 + step / 2 * 4; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    return in_group(quants_in(piece[step / 2 % 4], step % 2 * 4, 4, 0), header, quarter, step % 2);
}
#endif
