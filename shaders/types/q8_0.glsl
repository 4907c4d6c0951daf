// 32 weights: scale * q, each q a signed byte.
BLOCK_LAYOUT(2) buffer Block { float16_t scale; uint16_t bytes[16]; };

WEIGHT decode(Block block, uint i) {
    const uint quants_plus_128 = uint(block.bytes[(i & 0x1Eu) >> 1]) ^ 0x8080u;
    return ((byte_pair(quants_plus_128) - WEIGHT(128)) * WEIGHT(block.scale))[i & 1];
}
