// For the types whose nibbles stand for 16 unevenly spaced values. Their codebook has an f16 in each word.

float level(uint nibble) { return unpackHalf2x16(codebook[nibble & 0x0Fu]).x; }

#if defined(SPANS) && QUANT_BITS == 8
// The levels are whole numbers, and are turned into bytes as they are loaded.
void load_levels() {
    for (uint nibble = gl_LocalInvocationIndex; nibble < 16; nibble += THREADS)
        codebook[nibble] = uint(int(half_in(Bytes4(codebook_address).values[nibble]))) & 0xFFu;
}
#define load_codebook load_levels

QUANTS levels_in(uint word, uint upper) {
    const uvec4 nibbles = uvec4(word) >> uvec4(0, 8, 16, 24) + 4 * upper & 0x0Fu;
    return codebook[nibbles.x] + (codebook[nibbles.y] << 8) + (codebook[nibbles.z] << 16) + (codebook[nibbles.w] << 24);
}
#elif defined(SPANS)
// The levels of the low or the high nibbles of four bytes.
#define QUAD_ORDER xyzw
QUANTS levels_in(uint word, uint upper) {
    const uvec4 nibbles = uvec4(word) >> uvec4(0, 8, 16, 24) + 4 * upper & 0x0Fu;
#if QUANT_BITS == 16
    return f16vec4(unpackFloat2x16(codebook[nibbles.x] + (codebook[nibbles.y] << 16)),
                   unpackFloat2x16(codebook[nibbles.z] + (codebook[nibbles.w] << 16)));
#else
    return vec4(level(nibbles.x), level(nibbles.y), level(nibbles.z), level(nibbles.w));
#endif
}
#endif
