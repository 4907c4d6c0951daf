// Reads A in runs of 8 weights that start on a multiple of 8, for the paths without tensor loads.

struct Run { WEIGHT weights[8]; };

Block block_at(uint row, uint position) {
    return Block(advance(a_address, (row * a_stride + position / BLOCK_SIZE) * BLOCK_BYTES));
}

#if BLOCK_SIZE == 1
BLOCK_LAYOUT(BLOCK_BYTES == 1 ? 8 : 16) buffer AlignedRun { ELEMENT values[8]; };
BLOCK_LAYOUT(BLOCK_BYTES) buffer UnalignedRun { ELEMENT values[8]; };
#endif

Run load_run(uint row, uint position) {
    Block block = block_at(row, position);
    Run run;
    [[unroll]] for (uint e = 0; e < 8; e++) {
#if BLOCK_SIZE == 1
        run.weights[e] = A_ALIGNED ? WEIGHT(VALUE(AlignedRun(block).values[e]))
                                   : WEIGHT(VALUE(UnalignedRun(block).values[e]));
#else
        run.weights[e] = decode(block, position & (BLOCK_SIZE - 8) | e);
#endif
    }
    return run;
}

// The same, with zeros beyond m and k. Only an unquantised row can end inside a run.
Run load_run_clamped(uint row, uint position) {
    if (row < m && position + 8 <= k) return load_run(row, position);
    Run run;
    [[unroll]] for (uint e = 0; e < 8; e++) {
        run.weights[e] = WEIGHT(0);
        if (BLOCK_SIZE == 1 && row < m && position + e < k) run.weights[e] = decode(block_at(row, position + e), 0);
    }
    return run;
}
