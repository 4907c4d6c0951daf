// 256 weights. Each 8 have a 9-bit codebook index and 7 sign bits; each 16 have a 4-bit scale.
BLOCK_LAYOUT(2) buffer Block { float16_t scale; uint16_t octets[32]; uint8_t group_scales[8]; };

WEIGHT decode(Block block, uint i) {
    const uint octet = uint(block.octets[(i & 0xF8u) >> 3]);
    const uint group_scale = uint(block.group_scales[(i & 0xE0u) >> 5]) >> ((i & 0x10u) >> 2) & 0x0Fu;
    const uint signs = with_parity(octet >> 9);
    const uint word = codebook[2 * (octet & 0x1FFu) + ((i & 4) >> 2)];
#if PAIR_DECODE
    const float scale = float(block.scale) * 0.25 * (0.5 + float(group_scale));
    return signed_pair(scale, word >> ((i & 2) << 3), signs >> (i & 6))[i & 1];
#else
    const WEIGHT scale = WEIGHT(block.scale) * WEIGHT(0.25) * (WEIGHT(0.5) + WEIGHT(group_scale));
    return scale * WEIGHT(unpack8(word)[i & 3]) * ((signs & 1u << (i & 7)) != 0 ? WEIGHT(-1) : WEIGHT(1));
#endif
}
