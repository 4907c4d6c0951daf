// What the files in types/ are built from.
//
// A quantised type's file declares `Block`, in ggml's byte layout, and
//     WEIGHT decode(Block block, uint i)
// which returns element i. An unquantised type's file defines ELEMENT, the stored type, and includes
// unquantised.glsl.
//
// coopmat2 takes one element a call, and the other paths call the same function. Neighbouring calls are
// inlined side by side, so a decoder is fast only if the compiler can see what they have in common.
// Hence the habits here: mask i before shifting it, decode an even/odd pair, and choose at the very end.

// NVIDIA's compiler moves a read-only load down to its first use, even across a barrier.
#ifdef STEERED
#define BLOCK_LAYOUT(alignment) layout(buffer_reference, std430, buffer_reference_align = alignment)
#else
#define BLOCK_LAYOUT(alignment) layout(buffer_reference, std430, buffer_reference_align = alignment) restrict readonly
#endif

// A compiler may turn (1024 + q - 1024) * scale into a difference of two products, which in f16 has lost q.
// Those that the check has cleared go without `precise`, so that their tuned winners keep their SPIR-V.
#ifdef MAY_REASSOCIATE
#define RETURN_EXACTLY(type, value) precise type exact = value; return exact
#else
#define RETURN_EXACTLY(type, value) return value
#endif

// The two low bytes of a word, unsigned.
WEIGHT2 byte_pair(uint word) {
#if WEIGHT_BITS == 16
    // A byte under the exponent of 1024 is the half 1024 + byte, without a slow integer conversion.
    RETURN_EXACTLY(f16vec2, unpackFloat2x16(word & 0xFFu | (word & 0xFF00u) << 8 | 0x64006400u) - f16vec2(1024));
#else
    return vec2(word & 0xFFu, word >> 8 & 0xFFu);
#endif
}

// (scale, -minimum) for element i of a q4_K or q5_K block. The header is two halves, then sixteen 6-bit fields.
WEIGHT2 scale_and_offset(uvec4 header, uint i) {
    const uvec3 bytes = header.yzw >> ((i & 0x60u) >> 2);
    const uvec2 six_bit = (i & 0x80u) == 0 ? bytes.xy & 0x3Fu
                                           : uvec2(bytes.z, bytes.z >> 4) & 0x0Fu | bytes.xy >> 2 & 0x30u;
    return WEIGHT2(unpackHalf2x16(header.x) * vec2(1, -1) * vec2(byte_pair(six_bit.x | six_bit.y << 8)));
}

// The low nibbles of four bytes, each topped by one of the four lowest `bits`. One product spreads those out.
uint with_fifth_bits(uint nibbles, uint bits) {
    return nibbles & 0x0F0F0F0Fu | (bits & 0x0Fu) * 0x02040810u & 0x10101010u;
}

// Seven sign bits are stored. The eighth makes the number of minus signs even.
uint with_parity(uint seven_signs) { return seven_signs | bitCount(seven_signs) << 7; }

// The two low bytes of a codebook word. With NVIDIA's driver 580, scalar.comp gets wrong weights from the
// swizzle, as if one byte in four were misplaced. So that path asks for the masks that the K-quants use.
#ifdef NO_BYTE_SWIZZLES
#define LOW_BYTES(word) vec2(byte_pair(word))
#define BYTES vec2
#else
#define LOW_BYTES(word) unpack8(word).xy
#define BYTES u8vec2
#endif

// Those bytes, scaled, and negated where the two low bits of `signs` are set.
WEIGHT2 signed_pair(float scale, uint word, uint signs) {
    const uvec2 sign_bits = uvec2(signs << 31, signs << 30) & 0x80000000u;
    return WEIGHT2(uintBitsToFloat(floatBitsToUint(scale * vec2(LOW_BYTES(word))) ^ sign_bits));
}

// Two values signed through 8-bit vectors, as the decoders did before `pair_decode`.
vec2 signed_pair_8_bit(BYTES values, uint8_t signs) {
    return vec2(values) * vec2(i8vec2(1) - (i8vec2(signs << 1, signs) & int8_t(2)));
}

#ifndef SPANS
#if CODEBOOK_WORDS > 0
layout(buffer_reference, buffer_reference_align = 16) restrict readonly buffer Codebook { uint words[]; };
shared uint codebook[CODEBOOK_WORDS];
#endif

// Every thread of the workgroup must call this before it decodes.
void load_codebook() {
#if CODEBOOK_WORDS > 0
    for (uint word = gl_LocalInvocationIndex; word < CODEBOOK_WORDS; word += THREADS)
        codebook[word] = Codebook(codebook_address).words[word];
    barrier();
#endif
}
#endif
