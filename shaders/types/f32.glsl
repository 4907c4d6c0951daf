#define ELEMENT float
#define STORED_AS_FLOATS  // matvec loads these its own way, which is what `paired_loads` changes
#include "unquantised.glsl"
