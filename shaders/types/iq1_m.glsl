// 256 weights. Each 8 have an 11-bit codebook index, whose top three bits share a nibble with the sign of the eighth.
// Each 64 have 16 bits: four 3-bit scales, then a nibble of the block's f16 scale.
#include "ternary.glsl"

float block_scale(uvec2 scales) {
    const uvec2 bytes = scales >> 12 & 0x0Fu | scales >> 24 & 0xF0u;
    return unpackHalf2x16(bytes.x | bytes.y << 8).x;
}

// The 16 bits of that quarter of the block, at the bottom of a word.
uint quarter_scales(uvec2 scales, uint quarter) { return (quarter < 2 ? scales.x : scales.y) >> (quarter & 1) * 16; }

#ifndef SPANS
BLOCK_LAYOUT(8) buffer Block { uint8_t entries[32]; uint nibbles[4]; uvec2 scales; };

WEIGHT decode(Block block, uint i) {
    const uint quarter = (i & 0xC0u) >> 6, nibble = block.nibbles[quarter] >> ((i & 0x38u) >> 1);
    const uint entry = uint(block.entries[(i & 0xF8u) >> 3]) | (nibble & 7) << 8;
    const uint group_scale = quarter_scales(block.scales, quarter) >> 3 * ((i & 0x30u) >> 4) & 7;
    const WEIGHT scale = WEIGHT(block_scale(block.scales)) * byte_pair(2 * group_scale + 1).x;
    return (ternary_pair(entry, (nibble & 8) != 0, i) * scale)[i & 1];
}

#else
// A quarter is 64 consecutive weights.
#define Header uvec2
struct Piece { uvec2 entries; uint nibbles; };
#define QUAD_ORDER xzyw
const uint PIECES = 1;

Header load_header(Span span, uint quarter) { return load_8_bytes(span.offset + 48); }
Piece load_piece(Span span, uint quarter, uint piece) {
    return Piece(load_8_bytes(span.offset + 8 * quarter), load_4_bytes(span.offset + 32 + 4 * quarter));
}
uint quad_position(uint quarter, uint step) { return 64 * quarter + 4 * step; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint octet = step / 2, nibble = piece.nibbles >> 4 * octet;
    const uint entry = byte_in(piece.entries[octet / 4], octet % 4) | (nibble & 7) << 8;
    const uint group_scale = quarter_scales(header, quarter) >> step / 4 * 3 & 7;
    return scaled(ternary_quad(entry, (nibble & 8) != 0, step % 2), block_scale(header) * float(2 * group_scale + 1));
}
#endif
