// The `coopmat2` path: the whole tile is one workgroup-scope matrix, and the driver moves the data.
//
// A is loaded through a decode callback, B through a transposing view. A tile that lies within its
// operands takes the fast path, unrolled and unclamped, at full, half or quarter width. Any other takes
// the edge path. Stores are always clamped. A must start on a multiple of 16 bytes.
#version 460
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_NV_cooperative_matrix2 : require
#include "operands.glsl"
#include "tiles.glsl"

// Unrolling a whole block's steps makes each element's place in its block a constant.
layout(constant_id = 8) const uint UNROLLED_K = 256;

layout(buffer_reference, buffer_reference_align = 16) restrict readonly buffer Halves { float16_t values[]; };

#define WEIGHTS coopmat<float16_t, gl_ScopeWorkgroup, BM, BK, gl_MatrixUseA>
#define ACTIVATIONS(width) coopmat<float16_t, gl_ScopeWorkgroup, BK, width, gl_MatrixUseB>
#define SUMS(type, width) coopmat<type, gl_ScopeWorkgroup, BM, width, gl_MatrixUseAccumulator>

#define UNCLAMPED gl_CooperativeMatrixClampModeUndefinedNV
#define CLAMPED gl_CooperativeMatrixClampModeConstantNV  // loads give zero, stores are dropped
#define TRANSPOSED createTensorViewNV(2, false, 1, 0)

// Clearing bits that are already clear tells the compiler that it may use wide loads.
#define A_STRIDE (BLOCK_SIZE == 1 && A_ALIGNED ? a_stride & ~(16u / BLOCK_BYTES - 1) : a_stride)
#define B_STRIDE (b_stride & ~7u)

// The order matters: setting the dimensions resets the strides.
#define LAYOUT(mode, block_size, rows, columns, stride) \
    setTensorLayoutStrideNV( \
        setTensorLayoutDimensionNV(setTensorLayoutBlockSizeNV(createTensorLayoutNV(2, mode), 1, block_size), \
                                   rows, columns), \
        stride, 1)

#ifdef STORED_AS_HALVES
#define CALLBACK
#else
#define CALLBACK , decode_element
float16_t decode_element(const in Block block, const in uint block_position[2], const in uint position_in_block[2]) {
    return decode(block, position_in_block[1]);
}
#endif

#define LOAD_A(matrix, mode, step) \
    coopMatLoadTensorNV(matrix, Halves(a_address).values, 0, \
                        sliceTensorLayoutNV(LAYOUT(mode, BLOCK_SIZE, m, k, A_STRIDE), tile.row, BM, step, BK) CALLBACK)
#define LOAD_B(matrix, mode, step, width) \
    coopMatLoadTensorNV(matrix, Halves(b_address).values, 0, \
                        sliceTensorLayoutNV(LAYOUT(mode, 1, b_rows, k, B_STRIDE), tile.column, width, step, BK), \
                        TRANSPOSED)
#ifdef EXPERTS
// An expert's rows of D lie apart, so each sum is stored by itself.
float store_sum(const in uint row, const in uint column, const in float sum, const in uint first_row, const in uint split) {
    if (first_row + row < m && first_place + column < n)
        Output(d_address).values[split * part_stride + D_ROW(first_place + column) * m + first_row + row] = sum;
    return sum;
}
#define STORE_D(matrix, width) { \
        SUMS(float, width) floats = SUMS(float, width)(matrix); \
        coopMatPerElementNV(floats, floats, store_sum, tile.row, tile.split); \
    }
#else
#define STORE_D(matrix, width) \
    coopMatStoreTensorNV(SUMS(float, width)(matrix), part_of_d(tile).values, 0, \
                         sliceTensorLayoutNV(LAYOUT(CLAMPED, 1, n, m, m), tile.column, width, tile.row, BM), TRANSPOSED)
#endif

// A matrix's width is part of its type, so the fast path is included once for each.
#define MULTIPLY multiply_full
#define WIDTH BN
#include "coopmat2_fast.glsl"
#define MULTIPLY multiply_half
#define WIDTH HALF_BN
#include "coopmat2_fast.glsl"
#define MULTIPLY multiply_quarter
#define WIDTH QUARTER_BN
#include "coopmat2_fast.glsl"

// A clamped load is slow, so each step clamps only the operand that needs it.
#define EDGE_STEP(a_mode, b_mode) { \
        WEIGHTS weights; \
        ACTIVATIONS(BN) activations; \
        LOAD_A(weights, a_mode, step); \
        LOAD_B(activations, b_mode, step, BN); \
        sums = coopMatMulAdd(weights, activations, sums); \
    }

void multiply_edge(Tile tile) {
    SUMS(SUM, BN) sums = SUMS(SUM, BN)(0);
    [[dont_unroll]] for (uint step = tile.k_begin; step < tile.k_end; step += BK) {
        const bool a_inside = tile.row + BM <= m && step + BK <= k;
        const bool b_inside = tile.column + BN <= b_rows && step + BK <= k;
        if (a_inside && b_inside) EDGE_STEP(UNCLAMPED, UNCLAMPED)
        else if (a_inside) EDGE_STEP(UNCLAMPED, CLAMPED)
        else if (b_inside) EDGE_STEP(CLAMPED, UNCLAMPED)
        else EDGE_STEP(CLAMPED, CLAMPED)
    }
    STORE_D(sums, BN);
}

void main() {
    const Tile tile = this_tile();
    if (beyond_the_last(tile)) return;
    load_codebook();
    if (!loads_in_bounds(tile)) multiply_edge(tile);
    else if (fits_in(tile, QUARTER_BN)) multiply_quarter(tile);
    else if (fits_in(tile, HALF_BN)) multiply_half(tile);
    else multiply_full(tile);
}
