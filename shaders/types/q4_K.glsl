// 256 weights in 8 groups of 32: scale * q - minimum. Two groups share 32 bytes, low nibbles first.
BLOCK_LAYOUT(16) buffer Block { uvec4 header; uint nibbles[32]; };

WEIGHT decode(Block block, uint i) {
    const WEIGHT2 group = scale_and_offset(block.header, i);
    const uint quants = block.nibbles[(i & 0xC0u) >> 3 | (i & 0x1Cu) >> 2] >> ((i & 0x20u) >> 3) & 0x0F0F0F0Fu;
    return fma(byte_pair(quants >> ((i & 2) << 3)), group.xx, group.yy)[i & 1];
}
