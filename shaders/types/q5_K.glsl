// q4_K with a fifth bit: bit g of byte j of `fifth_bits` belongs to element j of group g.
BLOCK_LAYOUT(16) buffer Block { uvec4 header; uint fifth_bits[8]; uint nibbles[32]; };

WEIGHT decode(Block block, uint i) {
    const WEIGHT2 group = scale_and_offset(block.header, i);
    const uint low = block.nibbles[(i & 0xC0u) >> 3 | (i & 0x1Cu) >> 2] >> ((i & 0x20u) >> 3) & 0x0F0F0F0Fu;
    const uint high = block.fifth_bits[(i & 0x1Cu) >> 2] >> ((i & 0xE0u) >> 5) & 0x01010101u;
    return fma(byte_pair((low | high << 4) >> ((i & 2) << 3)), group.xx, group.yy)[i & 1];
}
