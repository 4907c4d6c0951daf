// Quads for the integer paths: four signed bytes in a word, in the order of their weights. quads.glsl has the floats.

const uint EACH_BYTE = 0x01010101u;

// Under a top bit that is set, no byte borrows from the next.
QUANTS quants_in(uint word, uint shift, uint bits, uint zero) {
    const uint fields = word >> shift & ((1u << bits) - 1) * EACH_BYTE;
    return zero == 0 ? fields : fields + (0x80u - zero) * EACH_BYTE ^ 0x80u * EACH_BYTE;
}

// The same as floats, in the order xzyw, for the scales that a type packs as it does its quants.
#define FIELDS vec4
FIELDS fields_in(uint word, uint shift, uint bits, float zero) {
    return vec4(uvec4(word) >> uvec4(0, 16, 8, 24) + shift & (1u << bits) - 1) - zero;
}

// No codebook of this kind holds a zero, so negating a byte never carries into the next.
QUANTS signed_bytes(uint word, uint signs, uint high) {
    const uint negated = (signs >> 4 * high & 0x0Fu) * 0x00204081u & EACH_BYTE;
    return (word ^ negated * 0xFFu) + negated;
}
