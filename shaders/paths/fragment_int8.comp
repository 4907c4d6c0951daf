// The `fragment` path with B in 8 bits: int8 matrices whose registers the lanes fill themselves.
// integer_tiles.glsl has the loop. Needs full subgroups.
//
// A multiply adds along a row, but the lanes of a row hold different quarters, whose scales differ. So each token
// takes four columns of B's matrix, one for each quarter, with zeros where the other three lie:
//
//   column       0  1  2  3  4  5  6  7
//   quarter 0    a  b  .  .  .  .  .  .      a and b are two tokens
//   quarter 1    .  .  a  b  .  .  .  .
//   quarter 2    .  .  .  .  a  b  .  .
//   quarter 3    .  .  .  .  .  .  a  b
//
// A lane's sums are then those of its own rows and its own quarter, and it already has their scales. Three quarters
// of the multiplies are wasted, which suits a few tokens, where the matrix units would stand idle.
#version 460
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#define SPANS
#include "operands.glsl"
#include "runs.glsl"
#include "integer_shape.glsl"

// The device's matrices, and how they lie in the lanes: see lab/kernels/lanes.py. The host also defines DEALT.
layout(constant_id = 8) const uint TM = 16;
layout(constant_id = 9) const uint TN = 8;
layout(constant_id = 10) const uint TK = 32;
layout(constant_id = 11) const uint LANES_DOWN = 8;
layout(constant_id = 12) const uint LANES_ACROSS = 4;
layout(constant_id = 13) const uint DOWN_STRIDE = 4;
layout(constant_id = 14) const uint ACROSS_STRIDE = 1;
layout(constant_id = 15) const uint RUN = 4;
layout(constant_id = 16) const uint SUM_RUN = 2;

const uint TOKENS = TN / 4;  // in a matrix
const uint ROW_LANES = SLICE / (SUBGROUP_SIZE > 0 ? SUBGROUP_SIZE : SLICE) * LANES_DOWN;
const uint SHARERS = LANES_ACROSS / 4, ROUND = TOKENS;
#include "integer_tiles.glsl"

#define WEIGHTS coopmat<int8_t, gl_ScopeSubgroup, TM, TK, gl_MatrixUseA>
#define ACTIVATIONS coopmat<int8_t, gl_ScopeSubgroup, TK, TN, gl_MatrixUseB>
#define PRODUCTS coopmat<int32_t, gl_ScopeSubgroup, TM, TN, gl_MatrixUseAccumulator>

const uint LANE_ROWS = TM / LANES_DOWN, LANE_K = TK / LANES_ACROSS, LANE_N = TN / LANES_ACROSS;
const uint TILES_M = ROWS / LANE_ROWS, DEPTH = 16 * RUN_STEPS / TK;  // matrices along k, for a run

// Along k, the quarters take turns, DEALT bytes at a time. A column of B's matrices holds a whole span.
#if DEALT == 4
#define UNIT uint
#else
#define UNIT uint16_t
#endif
const uint PITCH = (SPAN + 16) / DEALT;  // one line more against bank conflicts
const uint SLICE_UNITS = 4 * COLUMNS * PITCH;
shared UNIT staged_quants[SLICES * SLICE_UNITS];

uint across() { return gl_SubgroupInvocationID / ACROSS_STRIDE % LANES_ACROSS; }
uint quarter() { return across() / SHARERS; }
uint sharer() { return across() % SHARERS; }
uint row_lane() { return lane() / SUBGROUP_SIZE * LANES_DOWN + gl_SubgroupInvocationID / DOWN_STRIDE % LANES_DOWN; }
uint own_column(uint index) { return index / LANE_N * TOKENS + sharer() * LANE_N + index % LANE_N; }

// The zeros are written once, and nothing overwrites them.
void clear_staging() {
    [[dont_unroll]] for (uint unit = gl_LocalInvocationIndex; unit < SLICES * SLICE_UNITS; unit += THREADS)
        staged_quants[unit] = UNIT(0);
}

void put_quants(uint token, uint line, uvec4 words) {
    const uint column = token / TOKENS * TN + line % 4 * TOKENS + token % TOKENS;
    const uint first = slice() * SLICE_UNITS + column * PITCH + line / 4 * (64 / DEALT) + line % 4;
    [[unroll]] for (uint unit = 0; unit < 16 / DEALT; unit++)
        staged_quants[first + 4 * unit] = UNIT(words[unit * DEALT / 4] >> unit * DEALT % 4 * 8);
}

// The decoded quads already are the matrices. This only says so to the compiler.
WEIGHTS decoded_matrix(uint i, uint depth) {
    WEIGHTS matrix;
    [[unroll]] for (uint e = 0; e < LANE_ROWS * LANE_K; e++) {
        const uint r = i * LANE_ROWS + e / RUN % LANE_ROWS;
        const uint byte = (depth * SHARERS + sharer()) * LANE_K + e / RUN / LANE_ROWS * RUN + e % RUN;
        matrix[e] = int8_t(quants[r * RUN_STEPS + byte / 4] >> byte % 4 * 8);
    }
    return matrix;
}

WEIGHTS weights[DEPTH * TILES_M];
uint current_run;

void multiply_matrix(uint j) {
    if (j >= COLUMNS / TOKENS) return;
    PRODUCTS products[TILES_M];
    [[unroll]] for (uint i = 0; i < TILES_M; i++) products[i] = PRODUCTS(0);
    [[unroll]] for (uint depth = 0; depth < DEPTH; depth++) {
        const uint unit = slice() * SLICE_UNITS + j * TN * PITCH + (current_run * DEPTH + depth) * TK / DEALT;
        ACTIVATIONS activations;
        coopMatLoad(activations, staged_quants, unit, PITCH, gl_CooperativeMatrixLayoutColumnMajor);
        [[unroll]] for (uint i = 0; i < TILES_M; i++)
            products[i] = coopMatMulAdd(weights[depth * TILES_M + i], activations, products[i]);
    }
    [[unroll]] for (uint i = 0; i < TILES_M; i++) {
        [[unroll]] for (uint e = 0; e < LANE_ROWS * LANE_N; e++) {
            const uint own = j * LANE_N + e / SUM_RUN / LANE_ROWS * SUM_RUN + e % SUM_RUN;
            add_product(current_run, own, i * LANE_ROWS + e / SUM_RUN % LANE_ROWS, products[i][e]);
        }
    }
}

void multiply_run(uint run) {
    current_run = run;
    [[unroll]] for (uint i = 0; i < DEPTH * TILES_M; i++) weights[i] = decoded_matrix(i % TILES_M, i / TILES_M);
    EACH_STEP(multiply_matrix);
}
