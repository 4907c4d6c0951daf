// The fast path of coopmat2.comp, as a function named MULTIPLY for tiles of WIDTH columns.

#define FAST_STEP(step) { \
        WEIGHTS weights; \
        ACTIVATIONS(WIDTH) activations; \
        LOAD_A(weights, UNCLAMPED, step); \
        LOAD_B(activations, UNCLAMPED, step, WIDTH); \
        sums = coopMatMulAdd(weights, activations, sums); \
    }

void MULTIPLY(Tile tile) {
    SUMS(SUM, WIDTH) sums = SUMS(SUM, WIDTH)(0);
    const uint rounds = (tile.k_end - tile.k_begin) / UNROLLED_K;
    [[dont_unroll]] for (uint round = 0; round < rounds; round++)
        [[unroll]] for (uint offset = 0; offset < UNROLLED_K; offset += BK)
            FAST_STEP(tile.k_begin + round * UNROLLED_K + offset)
#if BLOCK_SIZE < 256
    [[dont_unroll]] for (uint step = tile.k_begin + rounds * UNROLLED_K; step < tile.k_end; step += BK)
        FAST_STEP(step)
#endif
    STORE_D(sums, WIDTH);
}

#undef FAST_STEP
#undef MULTIPLY
#undef WIDTH
