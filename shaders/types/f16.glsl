#define ELEMENT float16_t
#define TWO_VALUES(word) unpackHalf2x16(word)
#define STORED_AS_HALVES  // these need no conversion, so coopmat2 loads them with no callback
#include "unquantised.glsl"
