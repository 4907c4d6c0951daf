// For `fragment`'s decoders that shift what they load into place once, as its first step begins.
//
// A window of windows.glsl stays in its registers until its last word is decoded, and every word takes three selections.
// Such a decoder keeps the order of the usual one, but its loads give a LoadedHeader and a LoadedPiece, and it adds:
//
//   Header realigned_header(LoadedHeader, quarter)
//   Piece realigned_piece(LoadedPiece, quarter, piece)
//
// The host sees to it that the device has 64-bit integers, and that k and A's offset and stride are whole spans.

// Each of these is one instruction.
uint funnel(uint low, uint high, uint bits) { return uint(pack64(uvec2(low, high)) >> bits); }
uint rotated(uint word, uint bits) { return word >> bits | word << 32 - bits; }

// As in quants_in, but different for each lane as far as the compiler knows, which keeps a constant in a lane's register.
uint opaque_zero() { return d_address.x & gl_LocalInvocationIndex & 1; }

// The lowest byte of each half of `word`, as a signed number.
f16vec2 signed_pair_in(uint word, uint zero) {
    RETURN_EXACTLY(f16vec2, unpackFloat2x16(word & 0x00FF00FFu ^ 0x64806480u + zero) - float16_t(1152));
}
