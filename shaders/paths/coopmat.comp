// The `coopmat` path: KHR cooperative matrices of TM x TN x TK, any shape that the device reports.
//
// The workgroup decodes A and copies B into shared memory. Its subgroups form a grid of SUBGROUPS_M x
// SUBGROUPS_N, and each owns every SUBGROUPS_N-th column of matrices, so that a narrow tile takes the
// same share of work from every subgroup. Needs full subgroups of SUBGROUP_SIZE.
#version 460
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#include "operands.glsl"
#include "tiles.glsl"
#include "staged_tiles.glsl"

layout(constant_id = 8) const uint TM = 16;
layout(constant_id = 9) const uint TN = 16;
layout(constant_id = 10) const uint TK = 16;
layout(constant_id = 11) const uint SUBGROUP_SIZE = 32;
layout(constant_id = 12) const uint SUBGROUPS_M = 2;
const uint SUBGROUPS = THREADS / SUBGROUP_SIZE, SUBGROUPS_N = SUBGROUPS / SUBGROUPS_M;
const uint ROWS = BM / SUBGROUPS_M / TM, COLUMNS = BN / SUBGROUPS_N / TN, DEPTH = BK / TK;  // in matrices

#define SUMS(type) coopmat<type, gl_ScopeSubgroup, TM, TN, gl_MatrixUseAccumulator>

const uint PITCH = RUNS + 1;  // one more against bank conflicts
shared uvec4 staged_a[BM * PITCH];
shared uvec4 staged_b[BN * PITCH];
shared float staged_d[SUBGROUPS * TM * TN];

void put_a(uint row, uint run, Run a) {
    uvec4 halves;
    [[unroll]] for (uint e = 0; e < 4; e++) halves[e] = packFloat2x16(f16vec2(a.weights[2 * e], a.weights[2 * e + 1]));
    staged_a[row * PITCH + run] = halves;
}

void put_b(uint column, uint run, uvec4 halves) { staged_b[column * PITCH + run] = halves; }

// These stay in registers only if every loop over them is unrolled: see scalar.comp.
SUMS(SUM) sums[ROWS * COLUMNS];

uint first_row() { return gl_SubgroupID % SUBGROUPS_M * ROWS * TM; }
uint first_column() { return gl_SubgroupID / SUBGROUPS_M * TN; }

void multiply(Tile tile, uint width, bool clamped) {
    [[unroll]] for (uint i = 0; i < ROWS * COLUMNS; i++) sums[i] = SUMS(SUM)(0);
    for (uint step = tile.k_begin; step < tile.k_end; step += BK) {
        stage(tile, step, width, clamped);
        barrier();
        coopmat<float16_t, gl_ScopeSubgroup, TM, TK, gl_MatrixUseA> weights[DEPTH * ROWS];
        [[unroll]] for (uint i = 0; i < DEPTH * ROWS; i++)
            coopMatLoad(weights[i], staged_a, (first_row() + i % ROWS * TM) * PITCH + i / ROWS * TK / 8, PITCH,
                        gl_CooperativeMatrixLayoutRowMajor);
        [[unroll]] for (uint j = 0; j < COLUMNS; j++) {
            if (!within(j * SUBGROUPS_N * TN, width)) continue;
            [[unroll]] for (uint depth = 0; depth < DEPTH; depth++) {
                coopmat<float16_t, gl_ScopeSubgroup, TK, TN, gl_MatrixUseB> activations;
                coopMatLoad(activations, staged_b, (first_column() + j * SUBGROUPS_N * TN) * PITCH + depth * TK / 8,
                            PITCH, gl_CooperativeMatrixLayoutColumnMajor);
                [[unroll]] for (uint i = 0; i < ROWS; i++)
                    sums[j * ROWS + i] = coopMatMulAdd(weights[depth * ROWS + i], activations, sums[j * ROWS + i]);
            }
        }
        barrier();
    }
}

// Where in D the matrix sums[i] starts.
uint row_of(Tile tile, uint i) { return tile.row + first_row() + i % ROWS * TM; }
uint column_of(Tile tile, uint i) { return tile.column + first_column() + i / ROWS * SUBGROUPS_N * TN; }

// A matrix store cannot be clamped and must be aligned, so edges go through shared memory.
// Every subgroup must take each turn: lavapipe takes a subgroup's barrier for the workgroup's.
void store_clamped(Tile tile) {
    const uint base = gl_SubgroupID * TM * TN, turns = ROWS * min(divide_up(n - tile.column, SUBGROUPS_N * TN), COLUMNS);
    [[dont_unroll]] for (uint turn = 0; turn < turns; turn++) {
        // This loop is too long to unroll, so `turn` must not index the sums.
        [[unroll]] for (uint i = 0; i < ROWS * COLUMNS; i++)
            if (i == turn) coopMatStore(SUMS(float)(sums[i]), staged_d, base, TM, gl_CooperativeMatrixLayoutColumnMajor);
        subgroupBarrier();
        for (uint e = gl_SubgroupInvocationID; e < TM * TN; e += SUBGROUP_SIZE) {
            const uint row = row_of(tile, turn) + e % TM, column = column_of(tile, turn) + e / TM;
            if (row < m && column < n) part_of_d(tile).values[D_ROW(column) * m + row] = staged_d[base + e];
        }
        subgroupBarrier();
    }
}

void store_whole(Tile tile) {
    [[unroll]] for (uint i = 0; i < ROWS * COLUMNS; i++)
        coopMatStore(SUMS(float)(sums[i]), part_of_d(tile).values, column_of(tile, i) * m + row_of(tile, i), m,
                     gl_CooperativeMatrixLayoutColumnMajor);
}

void store(Tile tile) {
#ifdef EXPERTS
    store_clamped(tile);  // an expert's rows of D lie apart
#else
    if (tile.row + BM <= m && tile.column + BN <= n && m % 4 == 0) store_whole(tile);
    else store_clamped(tile);
#endif
}
