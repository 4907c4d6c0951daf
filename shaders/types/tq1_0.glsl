// 256 weights: scale * (digit - 1). A byte is a fraction of 256, whose first five digits in base 3 are weights.
// Bytes 0 to 31 give weights 0 to 159, a digit at a time. Bytes 32 to 47 give the next 80, and 48 to 51 the last 16.

uint power_of_3(uint digit) { return digit == 4 ? 81 : 0x1B090301u >> 8 * digit & 0xFFu; }

// That digit of the bytes at bits 0 and 16, at bits 8 and 24.
uint two_digits(uint bytes, uint digit) { return ((bytes & 0x00FF00FFu) * power_of_3(digit) & 0x00FF00FFu) * 3; }

#ifndef SPANS
BLOCK_LAYOUT(2) buffer Block { uint16_t bytes[26]; float16_t scale; };

WEIGHT decode(Block block, uint i) {
    const uint even = i & 0xFEu;
    const uvec2 place = even < 160 ? uvec2(even & 31, even >> 5)
                      : even < 240 ? uvec2(32 | even & 15, even - 160 >> 4) : uvec2(48 | even & 3, even >> 2 & 3);
    const uint both = uint(block.bytes[place.x >> 1]), digits = two_digits(both & 0xFFu | both << 8 & 0xFF0000u, place.y);
    return ((byte_pair(digits >> 8 & 3u | digits >> 16 & 0x300u) - WEIGHT(1)) * WEIGHT(block.scale))[i & 1];
}

#else
// A quarter is a word of each 16 bytes, and one digit of the last four.
#define Header Window
struct Piece { uvec3 low, high; };
#define QUAD_ORDER xzyw
const uint PIECES = 1;

Header load_header(Span span, uint quarter) { return load_short_window(span.offset + 44); }
Piece load_piece(Span span, uint quarter, uint piece) {
    const uint at = span.offset + 4 * quarter;
    return Piece(uvec3(load_2_bytes(at), load_2_bytes(at + 16), load_2_bytes(at + 32)),
                 uvec3(load_2_bytes(at + 2), load_2_bytes(at + 18), load_2_bytes(at + 34)));
}
uint quad_position(uint quarter, uint step) { return 4 * quarter + 16 * step; }

Quad decode_quad(Header header, Piece piece, uint quarter, uint step) {
    const uint word = step == 15 ? word_at(header, 4) : (piece.low | piece.high << 16)[step < 10 ? step % 2 : 2];
    const uint digit = step < 10 ? step / 2 : step < 15 ? step - 10 : quarter;
    const uint digits = two_digits(word, digit) >> 8 & 0x00030003u | two_digits(word >> 8, digit) & 0x03000300u;
    return scaled(quants_in(digits, 0, 2, 1), half_in(word_at(header, 6) >> 16));
}
#endif
