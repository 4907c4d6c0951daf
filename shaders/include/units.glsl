// Nibbles of q4_K that become weights by a mask and one multiply-add, with no subtraction between.
//
// Read as a half, a masked nibble is the subnormal q * 2^-24, or q * 2^-20 for a high one. No f16 scale could bring that
// up to every weight. So a block takes a unit, the power of two at or under its larger scale, and is decoded in steps
// of 2^15 units. Its weights then fill f16 alike whatever their size, and the kernel scales the block's sums back.
// The device must not flush subnormal halves to zero.
#define HAS_UNITS
const float UNITS_IN_ONE = 32768;

// Twice over. It is no less than the least normal half.
f16vec2 unit_of(uvec4 header) {
    const f16vec2 powers = unpackFloat2x16(header.x & 0x7C007C00u);
    return max(max(powers.xx, powers.yy), unpackFloat2x16(0x04000400u));
}

// The low six bits of its bytes are the scales of the quarter's two groups, and then their minimums.
uint group_fields(uvec4 header, uint quarter) {
    const uint late = quarter & 2, from_last = late / 2 * 0x0F0F0F0Fu, last = header.w >> 16 * (quarter & 1);
    const uvec2 early = header.yz >> 16 * (quarter & 1) + late;
    return pack32(u16vec2(last, last >> 4)) & from_last | pack32(u16vec2(early)) & ~from_last;
}

Quad nibbles_in_units(uint word, uvec4 header, uint quarter, uint odd) {
    const uint opaque = d_address.x & 1;  // quads.glsl says why
    // Under these exponents the group's scale is whole, or in 16ths for high nibbles, and its minimum is in 1024ths.
    const uint exponents = odd == 0 ? 0x3C006400u : 0x3C005400u;
    const f16vec2 fields = unpackFloat2x16(group_fields(header, quarter) >> 8 * odd & 0x003F003Fu | exponents + opaque)
                           - unpackFloat2x16(exponents);
    const f16vec2 two_over_unit = unpackFloat2x16(packFloat2x16(unit_of(header)) ^ 0x7C007C00u);
    precise f16vec2 scaled = unpackFloat2x16(header.x) * two_over_unit * f16vec2(256, 1.0 / 64) * fields;
    const f16vec2 group = unpackFloat2x16(packFloat2x16(scaled) + opaque);
    const uvec2 halves = uvec2(word, word >> 8) & 0x000F000Fu << 4 * odd;
    return Quad(f16vec4(unpackFloat2x16(halves.x), unpackFloat2x16(halves.y)), group.x, group.y);
}
