// How the sums of `fragment` reach D, or a part of it. A shader defines USED_N, and fills `indices` before a barrier.

// A matrix of its own indices tells each lane where its sums belong, so edges need no special case.
shared SUM indices[TM * TN];
layout(buffer_reference, buffer_reference_align = 4) restrict writeonly buffer Target { float values[]; };

#ifdef EXPERTS
shared uint listed_rows[BN];
#define D_ROW(place) listed_rows[place - first_place]
#else
#define D_ROW(place) (place)
#endif

#ifdef FUSED
// Beyond an edge it reads the last element again. With a branch there, each load would wait for the one before.
void add_terms(uvec2 address, SUMS places) {
    [[unroll]] for (uint e = 0; e < places.length(); e++) {
        const uint row = first_row + uint(places[e]) % TM, column = first_column + uint(places[e]) / TM;
        [[unroll]] for (uint j = 0; j < TILES_N; j++)
            [[unroll]] for (uint i = 0; i < TILES_M; i++)
                sums[j * TILES_M + i][e] += Terms(address).values[min(column + j * TN, n - 1) * m + min(row + i * TM, m - 1)];
    }
}
#endif

#ifdef TAILED
void store_tail(uint split) {
    TAIL_SUMS places;
    coopMatLoad(places, indices, 0, TM, gl_CooperativeMatrixLayoutColumnMajor);
    [[unroll]] for (uint e = 0; e < places.length(); e++) {
        const uint down = uint(places[e]) % TM, column = first_column + TILES_N * TN + uint(places[e]) / TM;
#ifdef PAIRED
        const uint row = first_row / 2 + down;
        const float value = silu(tail_sums[0][e]) * tail_sums[1][e];
        if (row < m / 2 && column < n) Target(d_address).values[column * (m / 2) + row] = value;
#else
        [[unroll]] for (uint i = 0; i < TILES_M; i++) {
            const uint row = first_row + i * TM + down;
            const float value = finished(tail_sums[i][e], min(column, n - 1), min(row, m - 1));
            if (row < m && column < n) Target(advance(d_address, 4 * (split * part_stride + column * m + row))).values[0] = value;
        }
#endif
    }
}
#else
#define store_tail(split)
#endif

#ifdef PAIRED
void store(uint split) {
    store_tail(split);
    SUMS places;
    coopMatLoad(places, indices, 0, TM, gl_CooperativeMatrixLayoutColumnMajor);
    [[unroll]] for (uint e = 0; e < places.length(); e++) {
        const uint row = first_row / 2 + uint(places[e]) % TM, column = first_column + uint(places[e]) / TM;
        [[unroll]] for (uint j = 0; j < TILES_N; j++) {
            const float value = silu(sums[2 * j][e]) * sums[2 * j + 1][e];
            if (row < m / 2 && column + j * TN < n) Target(d_address).values[(column + j * TN) * (m / 2) + row] = value;
        }
    }
}
#else
void store(uint split) {
    store_tail(split);
    SUMS places;
    coopMatLoad(places, indices, 0, TM, gl_CooperativeMatrixLayoutColumnMajor);
#ifdef FUSED
    if (first_fused != uvec2(0)) add_terms(first_fused, places);
    if (second_fused != uvec2(0)) add_terms(second_fused, places);
#endif
    [[unroll]] for (uint e = 0; e < places.length(); e++) {
        const uint row = first_row + uint(places[e]) % TM, column = first_column + uint(places[e]) / TM;
        [[unroll]] for (uint j = 0; j < USED_N; j++) {
            Target target = Target(advance(d_address, 4 * (split * part_stride + D_ROW(column + j * TN) * m + row)));
            [[unroll]] for (uint i = 0; i < TILES_M; i++)
                if (row + i * TM < m && column + j * TN < n) target.values[i * TM] = sums[j * TILES_M + i][e];
        }
    }
}
#endif
