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

#elif defined(REALIGNED)
// The quarters and pieces are those below. Any 16 bytes lie within an aligned 16 and the 8 before or after them.
#include "realigning.glsl"
struct LoadedPiece { uvec4 line; uvec2 rest; uint offset; };
struct LoadedHeader { LoadedPiece high_bits; uvec4 group_scales; uint scale; };
struct Header { uvec4 high_bits; uvec2 scales; };
#define Piece uvec4
#define QUAD_ORDER xzyw
const uint PIECES = 2;

// Offsets count from the line in which A starts.
uint offset_of(Span span) { return span.offset + (a_address.x & 15); }
uvec2 address_of(uint offset) { return advance(unpack32(pack64(a_address) - (a_address.x & 15)), offset); }

// Bytes 16 * (line + further) onwards of the block. `further` is a constant, and so costs no instruction.
LoadedPiece load_line(Span span, uint line, uint further) {
    const uint offset = offset_of(span);
    const uint whole = (offset + 8 & ~15u) + 16 * line, rest = (offset & ~15u) + 16 - (offset & 8) + 16 * line;
    return LoadedPiece(Bytes16(address_of(whole)).values[further], Bytes8(address_of(rest)).values[2 * further], offset);
}
LoadedHeader load_header(Span span, uint quarter) {
    Bytes8 pairs = Bytes8(address_of((offset_of(span) & ~7u) + quarter / 2 * 8));
    return LoadedHeader(load_line(span, quarter, 8), uvec4(pairs.values[24], pairs.values[25]),
                        uint(Bytes2(address_of(offset_of(span))).values[104]));
}
LoadedPiece load_piece(Span span, uint quarter, uint piece) {
    return load_line(span, quarter / 2 * 4 + quarter % 2, 2 * piece);
}
uint quad_position(uint quarter, uint step) {
    return quarter / 2 * 128 + quarter % 2 * 16 + step % 2 * 64 + step / 8 * 32 + step / 2 % 4 * 4;
}

Piece realigned_piece(LoadedPiece loaded, uint quarter, uint piece) {
    const uint words[6] = uint[](loaded.line.x, loaded.line.y, loaded.line.z, loaded.line.w, loaded.rest.x, loaded.rest.y);
    uint six[6], five[5];
    uvec4 four;
    [[unroll]] for (uint i = 0; i < 6; i++) six[i] = mix(words[i], words[(i + 4) % 6], (loaded.offset & 8) != 0);
    [[unroll]] for (uint i = 0; i < 5; i++) five[i] = mix(six[i], six[i + 1], (loaded.offset & 4) != 0);
    [[unroll]] for (uint i = 0; i < 4; i++) four[i] = funnel(five[i], five[i + 1], 8 * loaded.offset & 16);
    return four;
}

// The hidden zero keeps each two scales in one register.
Header realigned_header(LoadedHeader loaded, uint quarter) {
    const uint offset = loaded.high_bits.offset, bits = 8 * offset & 16 | quarter % 2 * 8, zero = d_address.x & 1;
    const uvec3 words = mix(loaded.group_scales.xyz, loaded.group_scales.yzw, bvec3((offset & 4) != 0));
    uvec2 scales;
    [[unroll]] for (uint i = 0; i < 2; i++)
        scales[i] = packFloat2x16(signed_pair_in(funnel(words[i], words[i + 1], bits), zero)
                                  * unpackFloat2x16(loaded.scale).x) + zero;
    return Header(realigned_piece(loaded.high_bits, quarter, 0), scales);
}

// An upper nibble stays where it is, and takes its high bits from the byte above, where the rotation has put them.
f16vec4 quants_of(uint nibbles, uint pairs, uint upper) {
    const uint low = upper == 0 ? nibbles : pairs, high = upper == 0 ? pairs : nibbles;
    const uint fields = high ^ (low ^ high) & 0x0F0F0F0Fu + (d_address.x & 1);
    const uvec2 halves = uvec2(fields, upper == 0 ? fields >> 8 : rotated(fields, 8)) & 0x003F003Fu << 4 * upper
                         | (0x64006400u - upper * 0x10001000u) + opaque_zero();
    RETURN_EXACTLY(f16vec4, f16vec4(unpackFloat2x16(halves.x), unpackFloat2x16(halves.y))
                            - float16_t(upper == 0 ? 1056 : 96));
}

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint word = step / 2 % 4, upper = step % 2, pairs = rotated(header.high_bits[word], 28 + step / 8 * 2);
    return Quad(quants_of(piece[word], pairs, upper), unpackFloat2x16(header.scales[upper])[step / 8], WEIGHT(0));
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
