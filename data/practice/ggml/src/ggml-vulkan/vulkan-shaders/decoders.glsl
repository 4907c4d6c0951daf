// Each decoder gives weight i of a row of A.

uint byte_of(uint row, uint offset) {
    uint at = row * p.row_bytes + offset;
    return p.a.at[at / 4] >> 8 * (at % 4) & 255;
}

float half_of(uint row, uint offset) {
    uint at = (row * p.row_bytes + offset) / 2;
    return unpackHalf2x16(p.a.at[at / 2])[at % 2];
}

#if defined(DATA_A_F16)
float weight(uint row, uint i) {
    return half_of(row, 2 * i);
}
#endif

#if defined(DATA_A_Q4_0)
// q4_0
float weight(uint row, uint i) {
    uint block = i / 32 * 18;
    uint level = byte_of(row, block + 2 + i % 16) >> (i & 16) / 4 & 15;
    return half_of(row, block) * (float(level) - 8.0);
}
#endif

#if defined(DATA_A_Q8_0)
// q8_0
float weight(uint row, uint i) {
    uint block = i / 32 * 34;
    int level = bitfieldExtract(int(byte_of(row, block + 2 + i % 32)), 0, 8);
    return half_of(row, block) * float(level);
}
#endif

#if defined(DATA_A_Q2_TOY)
// q2_toy: a float, then 32 pairs of bits
float weight(uint row, uint i) {
    uint block = row * p.row_bytes / 4 + i / 32 * 3;
    uint level = p.a.at[block + 1 + i % 32 / 16] >> 2 * (i % 16) & 3;
    return uintBitsToFloat(p.a.at[block]) * (float(level) - 1.5);
}
#endif
