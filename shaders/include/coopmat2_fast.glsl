// The fast path of coopmat2.comp, as a function named MULTIPLY for tiles of WIDTH columns.

#define FAST_STEP { \
        WEIGHTS weights; \
        ACTIVATIONS(WIDTH) activations; \
        LOAD_A(weights, UNCLAMPED, step); \
        LOAD_B(activations, UNCLAMPED, step, WIDTH); \
        sums = coopMatMulAdd(weights, activations, sums); \
        step += BK; \
    }

void MULTIPLY(Tile tile) {
    SUMS(SUM, WIDTH) sums = SUMS(SUM, WIDTH)(0);
    // `step` must grow by additions. Computed from the loop counters, NVIDIA's compiler loses sight of its
    // alignment and loads element by element, which takes over twice as long.
    uint step = tile.k_begin;
    const uint rounds = (tile.k_end - tile.k_begin) / UNROLLED_K;
    for (uint round = 0; round < rounds; round++)
        [[unroll]] for (uint i = 0; i < UNROLLED_K / BK; i++) FAST_STEP
#if BLOCK_SIZE < 256
    [[dont_unroll]] while (step < tile.k_end) FAST_STEP
#endif
    STORE_D(sums, WIDTH);
}

#undef FAST_STEP
#undef MULTIPLY
#undef WIDTH
