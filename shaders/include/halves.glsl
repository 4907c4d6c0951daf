// The weights of a decoded quad, rounded to f16. Whether a type has a minimum is known only after its file.
#ifdef HAS_MINIMUM
#define HALVES_OF(quad) fma(quad.quants, f16vec4(quad.scale), -f16vec4(quad.minimum))
#else
#define HALVES_OF(quad) (BLOCK_SIZE == 1 ? quad.quants : quad.quants * quad.scale)
#endif
