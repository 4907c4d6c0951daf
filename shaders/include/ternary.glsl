// The codebook of iq1_s and iq1_m: 8 weights of -1, 0 or 1, to which an eighth is added, or from which it is taken.
// grid_of_bit_pairs in lab/quants/codebooks.py gives the layout.

// The entry in the top nibbles of a word, where a half has room below them for the eighth.
uint ternary_entry(uint entry) { return codebook[entry >> 1] << ((~entry & 1) << 2); }
float ternary_zero(bool lowered) { return lowered ? 1.125 : 0.875; }

#ifndef SPANS
// Weights i & 6 and the next, of the entry's 8.
WEIGHT2 ternary_pair(uint entry, bool lowered, uint i) {
    return byte_pair(ternary_entry(entry) >> (4 | (i & 4) >> 1 | (i & 2) << 3) & 0x0303u)
           - WEIGHT(ternary_zero(lowered));
}
#elif QUANT_BITS == 8
#define QUANT_UNIT 0.125
QUANTS ternary_quad(uint entry, bool lowered, uint upper) {
    return quants_in(ternary_entry(entry) >> 1 + 2 * upper & 0x18181818u, 0, 5, lowered ? 9 : 7);
}
#else
QUANTS ternary_quad(uint entry, bool lowered, uint upper) {
    return quants_in(ternary_entry(entry), 4 + 2 * upper, 2, ternary_zero(lowered));
}
#endif
