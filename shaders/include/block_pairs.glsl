// A quarter as two neighbouring blocks of 32, each a half and then whole lines of 16 bytes, as in q4_0 and q8_0.
//
// Eight such blocks are whole lines too. So where every span starts on one, a quarter starts `quarter` words into a
// line, and takes fewer loads and selections than two windows. The host sees to it that they do.
#define Header bool
#define QUAD_ORDER xzyw
const uint PIECES = 1, LINES = BLOCK_BYTES / 8 + 1;
struct Piece { uvec4 lines[LINES]; };

Header load_header(Span span, uint quarter) { return false; }

Piece load_piece(Span span, uint quarter, uint piece) {
    Bytes16 lines = Bytes16(advance(a_address, span.offset + 16 * (LINES - 1) * quarter));
    Piece loaded;
    [[unroll]] for (uint line = 0; line < LINES; line++) loaded.lines[line] = lines.values[line];
    return loaded;
}

// Registers cannot be indexed, so each bit of the quarter chooses between two of them.
uint word_of_pair(Piece piece, uint quarter, uint word) {
    uvec4 four;
    [[unroll]] for (uint i = 0; i < 4; i++) four[i] = piece.lines[(word + i) / 4][(word + i) % 4];
    const uvec2 two = mix(four.xy, four.zw, bvec2((quarter & 2) != 0));
    return mix(two.x, two.y, (quarter & 1) != 0);
}

float scale_of(Piece piece, uint quarter, uint block) {
    return unpackHalf2x16(word_of_pair(piece, quarter, block * BLOCK_BYTES / 4))[block];
}

// The first block's quants straddle the words, and the second's do not.
uint quants_of(Piece piece, uint quarter, uint block, uint word) {
    if (block == 1) return word_of_pair(piece, quarter, (BLOCK_BYTES + 2) / 4 + word);
    return word_of_pair(piece, quarter, word) >> 16 | word_of_pair(piece, quarter, word + 1) << 16;
}
