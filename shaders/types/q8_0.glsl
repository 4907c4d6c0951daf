// 32 weights: scale * q, each q a signed byte.
#ifndef SPANS
BLOCK_LAYOUT(2) buffer Block { float16_t scale; uint16_t bytes[16]; };

WEIGHT decode(Block block, uint i) {
    const uint quants_plus_128 = uint(block.bytes[(i & 0x1Eu) >> 1]) ^ 0x8080u;
    return ((byte_pair(quants_plus_128) - WEIGHT(128)) * WEIGHT(block.scale))[i & 1];
}

#elif defined(WHOLE_QUARTERS)
#include "block_pairs.glsl"

uint quad_position(uint quarter, uint step) { return 64 * quarter + 4 * step; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint word = quants_of(piece, quarter, step / 8, step % 8);
    return scaled(quants_in(word ^ 0x80808080u, 0, 8, 128), scale_of(piece, quarter, step / 8));
}

#elif defined(REALIGNED)
// A piece is a block. It lies 2 * quarter bytes into 40 that are loaded whole, as 16, 16 and 8 or as 8, 16 and 16.
#include "realigning.glsl"
#define Header bool
#define LoadedHeader bool
#define QUAD_ORDER xzyw
const uint PIECES = 2;
struct LoadedPiece { uvec4 lines[2]; uvec2 rest; };
struct Piece { uint scale, quants[8]; };

Header load_header(Span span, uint quarter) { return false; }
LoadedPiece load_piece(Span span, uint quarter, uint piece) {
    const uvec2 address = advance(a_address, span.offset + 32 * quarter);
    return LoadedPiece(uvec4[](Bytes16(address).values[9 * piece], Bytes16(address).values[9 * piece + 1]),
                       Bytes8(address).values[piece == 0 ? 4 : 17]);
}
uint quad_position(uint quarter, uint step) { return step / 8 * 128 + 32 * quarter + step % 8 * 4; }

uint loaded_word(LoadedPiece loaded, uint piece, uint word) {
    const uint at = (word + 8 * piece) % 10;
    return at < 8 ? loaded.lines[at / 4 % 2][at % 4] : loaded.rest[at % 2];
}

Header realigned_header(LoadedHeader loaded, uint quarter) { return false; }
Piece realigned_piece(LoadedPiece loaded, uint quarter, uint piece) {
    uint words[9];
    [[unroll]] for (uint i = 0; i < 9; i++)
        words[i] = mix(loaded_word(loaded, piece, i), loaded_word(loaded, piece, i + 1), quarter >= 2);
    Piece block;
    block.scale = words[0] >> quarter % 2 * 16;
    [[unroll]] for (uint i = 0; i < 8; i++) block.quants[i] = funnel(words[i], words[i + 1], 16 + quarter % 2 * 16);
    return block;
}

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint word = piece.quants[step % 8];
    const f16vec4 quants = f16vec4(signed_pair_in(word, opaque_zero()), signed_pair_in(word >> 8, opaque_zero()));
    return Quad(quants, unpackFloat2x16(piece.scale).x, WEIGHT(0));
}

#else
// A piece is a block.
#define Header bool
#define Piece Window
#define QUAD_ORDER xzyw
const uint PIECES = 2;

Header load_header(Span span, uint quarter) { return false; }
Piece load_piece(Span span, uint quarter, uint piece) {
    return load_window(block_offset(span, 4 * piece + quarter), 34);
}
uint quad_position(uint quarter, uint step) { return step / 8 * 128 + 32 * quarter + step % 8 * 4; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    return scaled(quants_in(word_at(piece, 2 + step % 8 * 4) ^ 0x80808080u, 0, 8, 128), half_in(word_at(piece, 0)));
}
#endif
