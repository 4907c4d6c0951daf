// An unquantised type seen as blocks of one element. Its file defines:
//   ELEMENT            the stored type
//   VALUE(element)     if that is no float, how to make it one
//   TWO_VALUES(word)   for a 16-bit type, the two in a word as a vec2
//   FOUR_VALUES(word)  for an 8-bit type, the four as an f16vec4, in its QUAD_ORDER
#ifndef VALUE
#define VALUE(element) element
#endif

BLOCK_LAYOUT(BLOCK_BYTES) buffer Block { ELEMENT value; };

WEIGHT decode(Block block, uint i) { return WEIGHT(VALUE(block.value)); }

#ifdef SPANS
// A piece is 16 bytes, and the four quarters take turns.
#define Header bool
#define Piece uvec4
#ifndef QUAD_ORDER
#define QUAD_ORDER xyzw
#endif
const uint PIECE_SIZE = 16 / BLOCK_BYTES, PIECES = SPAN / 4 / PIECE_SIZE;

Header load_header(Span span, uint quarter) { return false; }

Piece load_piece(Span span, uint quarter, uint piece) {
    const uint first = (4 * piece + quarter) * PIECE_SIZE;
    if (A_ALIGNED) return load_16_bytes(block_offset(span, first) & ~15u);
    Piece words = uvec4(0);
#if BLOCK_BYTES == 1
    [[unroll]] for (uint e = 0; e < 16; e++)
        words[e / 4] |= uint(Block(advance(a_address, block_offset(span, first + e))).value) << e % 4 * 8;
#else
    [[unroll]] for (uint e = 0; e < 8; e++) {
        const uint offset = block_offset(span, first + 2 * e / BLOCK_BYTES) + 2 * e % BLOCK_BYTES;
        words[e / 2] |= load_2_bytes(offset) << e % 2 * 16;
    }
#endif
    return words;
}

uint quad_position(uint quarter, uint step) {
    return (4 * step / PIECE_SIZE * 4 + quarter) * PIECE_SIZE + 4 * step % PIECE_SIZE;
}

// Only `fragment` reads these types in spans, so quants are halves, and f32 and bf16 are rounded.
Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
#ifdef FOUR_VALUES
    return scaled(FOUR_VALUES(piece[step % 4]), 1);
#endif
    if (BLOCK_BYTES == 4) return scaled(f16vec4(uintBitsToFloat(piece)), 1);
    const uvec2 halves = step % 2 == 0 ? piece.xy : piece.zw;
#if defined(TWO_VALUES) && !defined(STORED_AS_HALVES)
    return scaled(f16vec4(TWO_VALUES(halves.x), TWO_VALUES(halves.y)), 1);
#else
    return scaled(f16vec4(unpackFloat2x16(halves.x), unpackFloat2x16(halves.y)), 1);
#endif
}
#endif
