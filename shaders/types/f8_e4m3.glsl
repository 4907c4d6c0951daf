// A sign, four bits of exponent and three of mantissa. It has no infinity, and its largest code is NaN.

// The bytes at bits 0 and 16 as two halves, each 256 times too small. A NaN's carry fills its exponent.
uint as_halves(uint bytes) {
    const uint magnitudes = bytes & 0x007F007Fu;
    return (magnitudes | magnitudes + 0x00010001u & 0x00800080u) << 7 | bytes << 8 & 0x80008000u;
}

#define ELEMENT uint8_t
#define VALUE(element) unpackHalf2x16(as_halves(uint(element))).x * 256
#define QUAD_ORDER xzyw
#define FOUR_VALUES(word) f16vec4(unpackFloat2x16(as_halves(word)), unpackFloat2x16(as_halves(word >> 8))) * 256.0hf
#include "unquantised.glsl"
