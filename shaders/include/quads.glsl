// From a block's bits to quads of weights. spans.glsl says what a quad is.

float half_in(uint word) { return unpackHalf2x16(word).x; }
uint byte_in(uint word, uint byte) { return word >> 8 * byte & 0xFFu; }

#if QUANT_BITS != 8
// A field of `bits` bits, `shift` bits up in each of four bytes, less `zero`. The order is xzyw.
// Written under the right exponent, an integer is already a float, such as 1024 + q. Converting it is much slower.
QUANTS quants_in(uint word, uint shift, uint bits, float zero) {
    const uint mask = (1u << bits) - 1 << shift;
    // Always 0. NVIDIA does `x & a | b` in one instruction only if a or b is not a constant.
    const uint opaque = d_address.x & 1;
#if QUANT_BITS == 16
    const uvec2 halves = uvec2(word, word >> 8) & mask * 0x10001u | (0x6400u - (shift << 10)) * 0x10001u + opaque;
    RETURN_EXACTLY(f16vec4, f16vec4(unpackFloat2x16(halves.x), unpackFloat2x16(halves.y))
                            - float16_t(float(1024 >> shift) + zero));
#else
    const uvec4 up = uvec4(0, 0, 8, 8), exponents = 150 - shift - up << 23;
    precise vec4 quants = uintBitsToFloat(uvec2(word, word >> 16).xyxy & uvec4(mask) << up | exponents + opaque)
                          - (uintBitsToFloat(exponents) + zero);
    return quants;
#endif
}
#endif

// Quants with the scale and minimum of group 2 * quarter + odd, from the header of a q4_K or q5_K block.
Quad in_group(QUANTS quants, uvec4 header, uint quarter, uint odd) {
    const uvec3 bytes = header.yzw >> 16 * (quarter & 1);
    const uint early = bytes.x & 0xFFFFu | bytes.y << 16, late = bytes.z & 0xFFFFu | bytes.z << 12 & 0xFFFF0000u;
    const FIELDS both = fields_in(mix(late & 0x0F0F0F0Fu | early >> 2 & 0xF0F0F0F0u, early, quarter < 2), 0, 6, 0);
#if WEIGHT_BITS == 16 && defined(STEERED)
    // Adding a hidden zero keeps the two in one word. NVIDIA's compiler would unpack the header again for each.
    const uint packed = packFloat2x16(unpackFloat2x16(header.x) * (odd == 0 ? both.xy : both.zw));
    const f16vec2 group = unpackFloat2x16(packed + (d_address.x & 1));
#elif WEIGHT_BITS == 16
    const f16vec2 group = unpackFloat2x16(header.x) * (odd == 0 ? both.xy : both.zw);
#else
    const vec2 group = unpackHalf2x16(header.x) * vec2(odd == 0 ? both.xy : both.zw);
#endif
    return Quad(quants, group.x, group.y);
}

#if QUANT_BITS != 8
// The four bytes of a codebook word, negated by the low or the high half of a byte of signs.
QUANTS signed_bytes(uint word, uint signs, uint high) {
    const QUANTS values = quants_in(word, 0, 8, 0);
#if QUANT_BITS == 16
    // One product moves sign i to bit 15 and sign i + 2 to bit 31.
    const uvec2 flips = signs * (uvec2(0x4001u) << 15 - 4 * high - uvec2(0, 1)) & 0x80008000u;
    return f16vec4(unpackFloat2x16(packFloat2x16(values.xy) ^ flips.x),
                   unpackFloat2x16(packFloat2x16(values.zw) ^ flips.y));
#else
    return uintBitsToFloat(floatBitsToUint(values) ^ uvec4(signs) << 31 - 4 * high - uvec4(0, 2, 1, 3) & 0x80000000u);
#endif
}
#endif

// A byte of signs from the seven that are stored.
uint eight_signs(uint bits) { return with_parity(bits & 0x7Fu) & 0xFFu; }

#if CODEBOOK_WORDS > 0
// An entry of 8 weights is read in one access.
#if CODEBOOK_ENTRY_WORDS == 2
shared uvec2 codebook[CODEBOOK_WORDS / 2];
void put_in_codebook(uint quad, uvec4 words) { codebook[2 * quad] = words.xy; codebook[2 * quad + 1] = words.zw; }
#else
shared uint codebook[CODEBOOK_WORDS];
void put_in_codebook(uint quad, uvec4 words) {
    [[unroll]] for (uint e = 0; e < 4; e++) codebook[4 * quad + e] = words[e];
}
#endif
#endif

// Every thread of the workgroup must call this, and pass a barrier, before it decodes.
void load_codebook() {
#if CODEBOOK_WORDS > 0
    [[unroll]] for (uint turn = 0; turn < divide_up(CODEBOOK_WORDS / 4, THREADS); turn++) {
        const uint quad = turn * THREADS + gl_LocalInvocationIndex;
        if (quad < CODEBOOK_WORDS / 4) put_in_codebook(quad, Bytes16(codebook_address).values[quad]);
    }
#endif
}
