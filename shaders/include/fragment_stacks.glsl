// The entry point of `fragment` for experts and heads.

// With min() or max() in place of these, NVIDIA's driver unrolls nothing that they bound, and runs five times slower.
const uint NARROW_USED = NARROW_N > 0 ? NARROW_N : 1, NARROW_AHEAD = B_AHEAD < NARROW_USED ? B_AHEAD : NARROW_USED - 1;

void main() {
    const Share share = this_share(divide_up(m, BM));
    if (share.split * k_per_split >= k) return;
#ifdef EXPERTS
    // These are asked for along with the column's entry, so that the workgroup waits once for them all.
    [[unroll]] for (uint turn = 0; turn < TURNS; turn++)
        b_rows_of_turns[turn] = d_row_in(share.column, BN, min(column_in(turn), BN - 1));
#endif
    if (!take_column(share.column, BN)) return;
    first_row = share.row * BM + gl_SubgroupID * TILES_M * TM;
    first_column = first_place;
#ifdef EXPERTS
    [[unroll]] for (uint turn = 0; turn < TURNS; turn++) {
        const bool held = column_in(turn) < n - first_place;
        if (held && unit_in_row() == 0) listed_rows[column_in(turn)] = b_rows_of_turns[turn];
        b_rows_of_turns[turn] = held ? b_rows_of_turns[turn] / sharing_b : 0;
    }
#endif
    // Each branch gets a loop of its own, in which the width is a constant.
    if (NARROW_N > 0 && n - first_place <= NARROW_N * TN) {
        used_n = NARROW_USED, ahead = NARROW_AHEAD;
        multiply(share.split);
    } else {
        used_n = TILES_N, ahead = B_AHEAD;
        multiply(share.split);
    }
}
