#define ELEMENT float16_t
#define STORED_AS_HALVES  // coopmat2 loads these with no callback, and matvec eight at a time
#include "unquantised.glsl"
