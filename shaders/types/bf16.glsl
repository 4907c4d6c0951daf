// The top half of an f32.
#define ELEMENT uint16_t
#define VALUE(element) uintBitsToFloat(uint(element) << 16)
#define TWO_VALUES(word) uintBitsToFloat(uvec2(word << 16, word & 0xFFFF0000u))
#include "unquantised.glsl"
