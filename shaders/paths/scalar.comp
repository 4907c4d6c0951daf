// The `scalar` path: shared-memory tiles and plain multiply-adds, for any device.
//
// Threads form a grid of THREADS_M x THREADS_N. Each owns every THREADS_M-th row and every THREADS_N-th
// column of the tile, so that a narrow tile takes the same share of work from every thread.
#version 460
#define NO_BYTE_SWIZZLES
#include "operands.glsl"
#include "tiles.glsl"
#include "staged_tiles.glsl"

layout(constant_id = 8) const uint THREADS_M = 8;
const uint THREADS_N = THREADS / THREADS_M;
const uint ROWS = BM / THREADS_M, COLUMNS = BN / THREADS_N;  // of one thread

#if SUM_BITS == 16
#define SUM4 f16vec4
#else
#define SUM4 vec4
#endif

const uint PITCH = BK / 4 + 1;  // one more against bank conflicts
shared SUM4 staged_a[BM * PITCH];
shared SUM4 staged_b[BN * PITCH];

void put_a(uint row, uint run, Run a) {
    staged_a[row * PITCH + 2 * run] = SUM4(a.weights[0], a.weights[1], a.weights[2], a.weights[3]);
    staged_a[row * PITCH + 2 * run + 1] = SUM4(a.weights[4], a.weights[5], a.weights[6], a.weights[7]);
}

void put_b(uint column, uint run, uvec4 halves) {
    staged_b[column * PITCH + 2 * run] = SUM4(unpackHalf2x16(halves.x), unpackHalf2x16(halves.y));
    staged_b[column * PITCH + 2 * run + 1] = SUM4(unpackHalf2x16(halves.z), unpackHalf2x16(halves.w));
}

// These stay in registers only if every loop over them is unrolled. NVIDIA's compiler gives up on a loop with
// a long or branching body, and the kernel then takes over three times as long: watch "Local Memory Size".
SUM sums[ROWS * COLUMNS];

uint first_row() { return gl_LocalInvocationIndex % THREADS_M; }
uint first_column() { return gl_LocalInvocationIndex / THREADS_M; }

void multiply(Tile tile, uint width, bool clamped) {
    [[unroll]] for (uint i = 0; i < ROWS * COLUMNS; i++) sums[i] = SUM(0);
    for (uint step = tile.k_begin; step < tile.k_end; step += BK) {
        stage(tile, step, width, clamped);
        barrier();
        [[dont_unroll]] for (uint quad = 0; quad < BK / 4; quad++) {
            SUM4 weights[ROWS];
            [[unroll]] for (uint i = 0; i < ROWS; i++) weights[i] = staged_a[(first_row() + i * THREADS_M) * PITCH + quad];
            [[unroll]] for (uint j = 0; j < COLUMNS; j++) {
                if (!within(j * THREADS_N, width)) continue;
                const SUM4 activations = staged_b[(first_column() + j * THREADS_N) * PITCH + quad];
                [[unroll]] for (uint i = 0; i < ROWS; i++) sums[j * ROWS + i] += dot(weights[i], activations);
            }
        }
        barrier();
    }
}

void store(Tile tile) {
    [[unroll]] for (uint j = 0; j < COLUMNS; j++) {
        [[unroll]] for (uint i = 0; i < ROWS; i++) {
            const uint row = tile.row + first_row() + i * THREADS_M, column = tile.column + first_column() + j * THREADS_N;
            if (row < m && column < n) part_of_d(tile).values[D_ROW(column) * m + row] = float(sums[j * ROWS + i]);
        }
    }
}
