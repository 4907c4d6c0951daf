// 32 weights: scale * (q - 8). Byte j holds element j in its low nibble and element j + 16 in its high one.
BLOCK_LAYOUT(2) buffer Block { float16_t scale; uint16_t nibbles[8]; };

WEIGHT decode(Block block, uint i) {
    const uint quants = uint(block.nibbles[(i & 0x0Eu) >> 1]) >> ((i & 0x10u) >> 2) & 0x0F0Fu;
    return ((byte_pair(quants) - WEIGHT(8)) * WEIGHT(block.scale))[i & 1];
}
