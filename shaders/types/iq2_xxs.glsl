// 256 weights in 8 groups of 32. A group has four codebook indices of a byte, each for 8 weights, then
// a word of 4 x 7 sign bits and a 4-bit scale.
struct Group { uint8_t entries[4]; uint16_t signs_and_scale[2]; };
BLOCK_LAYOUT(2) buffer Block { float16_t scale; Group groups[8]; };

WEIGHT decode(Block block, uint i) {
    const uint group = (i & 0xE0u) >> 5, octet = (i & 0x18u) >> 3;
    const uint tail = pack32(u16vec2(block.groups[group].signs_and_scale[0], block.groups[group].signs_and_scale[1]));
    const uint signs = with_parity(bitfieldExtract(tail, int(7 * octet), 7));
    const uint word = codebook[2 * uint(block.groups[group].entries[octet]) + ((i & 4) >> 2)];
#if PAIR_DECODE
    const float scale = float(block.scale) * 0.25 * (0.5 + float(tail >> 28));
    return signed_pair(scale, word >> ((i & 2) << 3), signs >> (i & 6))[i & 1];
#else
    const WEIGHT scale = WEIGHT(block.scale) * WEIGHT(0.25) * (WEIGHT(0.5) + WEIGHT(tail >> 28));
    return scale * WEIGHT(unpack8(word)[i & 3]) * ((signs & 1u << (i & 7)) != 0 ? WEIGHT(-1) : WEIGHT(1));
#endif
}
