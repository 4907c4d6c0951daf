// 256 weights in 16 groups of 16: scale * group scale * (q - 32).
// Each 128 have 64 bytes of low nibbles and 32 bytes of high bit pairs.
BLOCK_LAYOUT(2) buffer Block { uint16_t nibbles[64]; uint16_t high_bits[32]; int8_t group_scales[16]; float16_t scale; };

WEIGHT decode(Block block, uint i) {
    const WEIGHT scale = WEIGHT(float(block.scale) * int(block.group_scales[(i & 0xF0u) >> 4]));
    const uint low = uint(block.nibbles[(i & 0x80u) >> 2 | (i & 0x3Eu) >> 1]) >> ((i & 0x40u) >> 4) & 0x0F0Fu;
    const uint high = uint(block.high_bits[(i & 0x80u) >> 3 | (i & 0x1Eu) >> 1]) >> ((i & 0x60u) >> 4) & 0x0303u;
    return ((byte_pair(low | high << 4) - WEIGHT(32)) * scale)[i & 1];
}
