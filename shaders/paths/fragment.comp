// The `fragment` path: each weight is decoded once, straight into the registers of a cooperative matrix.
//
// A workgroup computes a BM x BN tile of D over one split of K. Its subgroups lie along m, each with
// TILES_M x TILES_N matrices of sums and rows that no other subgroup decodes. Only B passes through
// shared memory. The loop takes one span of 256 at a time, in 16 steps: see spans.glsl. Needs full subgroups.
#version 460
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#define SPANS
#include "operands.glsl"
#include "reordering.glsl"

// The device's matrices, and how an A matrix lies in the lanes. lab/kernels/lanes.py has the picture.
layout(constant_id = 5) const uint TM = 16;
layout(constant_id = 6) const uint TN = 8;
layout(constant_id = 7) const uint TK = 16;
layout(constant_id = 8) const uint SUBGROUP_SIZE = 32;
layout(constant_id = 9) const uint LANES_DOWN = 8;
layout(constant_id = 10) const uint LANES_ACROSS = 4;
layout(constant_id = 11) const uint DOWN_STRIDE = 4;
layout(constant_id = 12) const uint ACROSS_STRIDE = 1;
layout(constant_id = 13) const uint RUN = 4;

layout(constant_id = 14) const uint TILES_M = 2;
layout(constant_id = 15) const uint TILES_N = 16;
layout(constant_id = 16) const uint BK = 64;
layout(constant_id = 17) const bool CONVERTS_B = false;  // B is the original, and there is no conversion pass
// How far loads run ahead of the multiplies. Further hides more waiting, and takes more registers.
layout(constant_id = 18) const uint LOAD_AHEAD = 4;  // steps, from loading A to decoding it: 1 to 16
layout(constant_id = 19) const uint B_AHEAD = 0;     // matrices: less than TILES_N

#ifdef STACKED
layout(constant_id = 20) const uint NARROW_N = 0;     // matrices along n in a second loop, for a tile with few rows
layout(constant_id = 21) const uint USED_STEPS = 16;  // fewer where all of a short K lies in a span's first steps
uint used_n, ahead;
#define USED_N used_n
#define AHEAD ahead
#else
#define USED_N TILES_N
#define AHEAD B_AHEAD
#endif

const uint BM = THREADS / SUBGROUP_SIZE * TILES_M * TM, BN = TILES_N * TN;
#include "fragment_stages.glsl"

#define WEIGHTS coopmat<float16_t, gl_ScopeSubgroup, TM, TK, gl_MatrixUseA>
#define ACTIVATIONS coopmat<float16_t, gl_ScopeSubgroup, TK, TN, gl_MatrixUseB>
#define SUMS coopmat<SUM, gl_ScopeSubgroup, TM, TN, gl_MatrixUseAccumulator>

// One lane's part of a step. On NVIDIA that is one quarter of two rows for each matrix: VALUES is 4.
const uint DEPTH = 16 / TK;                                   // matrices in a step
const uint LANE_ROWS = TM / LANES_DOWN, LANE_COLUMNS = TK / LANES_ACROSS;
const uint VALUES = DEPTH * LANE_COLUMNS, QUARTERS = (VALUES + 3) / 4;
const uint SLOTS = TILES_M * LANE_ROWS * QUARTERS;            // quads that it decodes
const uint PIECE_STEPS = STEPS / PIECES;

// These stay in registers only because every loop over them is unrolled.
SUMS sums[TILES_M * TILES_N];
Header headers[SLOTS], loaded_headers[SLOTS];
Piece pieces[SLOTS], loaded_pieces[PIECES * SLOTS];
f16vec4 quads[SLOTS];
ACTIVATIONS activations[DEPTH * TILES_N];

uint first_row, first_column, span, last_span, buffer_start;

uint first_value() { return gl_SubgroupInvocationID / ACROSS_STRIDE % LANES_ACROSS * VALUES; }
uint quarter_of(uint slot) { return first_value() / 4 + slot % QUARTERS; }

// Rows beyond m repeat the last one, so the loop needs no branch. Their sums are dropped.
uint row_of(uint slot) {
    return min(first_row + slot / QUARTERS * LANES_DOWN + gl_SubgroupInvocationID / DOWN_STRIDE % LANES_DOWN, m - 1);
}

// Starts the loads that a step will need. Steps from 16 on belong to the next span.
void load_for(uint step) {
    if (step % PIECE_STEPS != 0) return;
    const uint piece = step / PIECE_STEPS % PIECES;
    UNROLL_ON_GPU for (uint slot = 0; slot < SLOTS; slot++) {
        const Span source = span_at(row_of(slot), min(span + step / STEPS, last_span));
        if (piece == 0) loaded_headers[slot] = load_header(source, quarter_of(slot));
        loaded_pieces[piece * SLOTS + slot] = load_piece(source, quarter_of(slot), piece);
    }
}

void decode(uint step) {
    UNROLL_ON_GPU for (uint slot = 0; slot < SLOTS; slot++) {
        if (step == 0) headers[slot] = loaded_headers[slot];
        if (step % PIECE_STEPS == 0) pieces[slot] = loaded_pieces[step / PIECE_STEPS * SLOTS + slot];
        const Quad quad = decode_quad(headers[slot], pieces[slot], quarter_of(slot), step);
#ifdef HAS_MINIMUM
        quads[slot] = fma(quad.quants, f16vec4(quad.scale), -f16vec4(quad.minimum));
#else
        quads[slot] = BLOCK_SIZE == 1 ? quad.quants : quad.quants * quad.scale;
#endif
    }
}

// The decoded quads already are the matrices. This only says so to the compiler.
WEIGHTS decoded_matrix(uint i, uint depth) {
    WEIGHTS matrix;
    [[unroll]] for (uint e = 0; e < LANE_ROWS * LANE_COLUMNS; e++) {
        const uint row = e / RUN % LANE_ROWS, value = depth * LANE_COLUMNS + e / RUN / LANE_ROWS * RUN + e % RUN;
        const uint place = VALUES < 4 ? first_value() % 4 + value : value % 4;
        matrix[e] = quads[(i * LANE_ROWS + row) * QUARTERS + value / 4][place];
    }
    return matrix;
}

// Matrix `index` of a step's B. An index past the last belongs to the next step. So with B_AHEAD, a stage's
// barrier comes while there are still loaded matrices to multiply, and the matrix units work through it.
void load_activations(uint step, uint index) {
    const uint j = index % (DEPTH * USED_N), step_in_stage = (step + index / (DEPTH * USED_N)) % STAGE_STEPS;
    if (j == 0 && step_in_stage == 0) {
        barrier();
        buffer_start = BUFFER_WORDS - buffer_start;
    }
    const uint word = buffer_start + j % USED_N * TN * PITCH + 2 * step_in_stage + j / USED_N;
    coopMatLoad(activations[j], staged_b, word, PITCH, gl_CooperativeMatrixLayoutColumnMajor);
}

// Fetches the stage that starts `step` steps after the start of this span.
void fetch_for(uint step) { fetch_stage(first_column, min(span + step / STEPS, last_span), step % STEPS); }

void take_step(uint step) {
#ifdef STACKED
    if (step >= USED_STEPS) return;
#endif
    load_activations(step, AHEAD);
    decode(step);
    load_for(step + LOAD_AHEAD);
    WEIGHTS weights[DEPTH * TILES_M];
    [[unroll]] for (uint i = 0; i < DEPTH * TILES_M; i++) weights[i] = decoded_matrix(i % TILES_M, i / TILES_M);

    // Early enough for the stores to be done by the next barrier.
#ifdef STACKED
    if (USED_STEPS == STEPS || step + STAGE_STEPS < USED_STEPS)
#endif
    if (step % STAGE_STEPS == STAGE_STEPS / 2 - 2) {
        put_stage(BUFFER_WORDS - buffer_start);
        fetch_for((step / STAGE_STEPS + 2) * STAGE_STEPS);
    }

    [[unroll]] for (uint j = 0; j < DEPTH * USED_N; j++) {
        if (j > 0) load_activations(step, j + AHEAD);
        [[unroll]] for (uint i = 0; i < TILES_M; i++) {
            const uint sum = j % USED_N * TILES_M + i;
            sums[sum] = coopMatMulAdd(weights[j / USED_N * TILES_M + i], activations[j], sums[sum]);
        }
    }
}

// A matrix of its own indices tells each lane where its sums belong, so edges need no special case.
shared SUM indices[TM * TN];
layout(buffer_reference, buffer_reference_align = 4) restrict writeonly buffer Target { float values[]; };

#ifdef EXPERTS
shared uint listed_rows[BN];
#define D_ROW(place) listed_rows[place - first_place]
#else
#define D_ROW(place) (place)
#endif

void store(uint split) {
    SUMS places;
    coopMatLoad(places, indices, 0, TM, gl_CooperativeMatrixLayoutColumnMajor);
    [[unroll]] for (uint e = 0; e < places.length(); e++) {
        const uint row = first_row + uint(places[e]) % TM, column = first_column + uint(places[e]) / TM;
        [[unroll]] for (uint j = 0; j < USED_N; j++) {
            Target target = Target(advance(d_address, 4 * (split * part_stride + D_ROW(column + j * TN) * m + row)));
            [[unroll]] for (uint i = 0; i < TILES_M; i++)
                if (row + i * TM < m && column + j * TN < n) target.values[i * TM] = sums[j * TILES_M + i][e];
        }
    }
}

#if defined(STACKED)
void multiply(uint split) {
#elif defined(STREAMED)
void multiply() {
#else
void main() {
    // Neighbouring workgroups share their rows of A, which therefore come from memory once.
    const uint columns = divide_up(n, BN), tiles = columns * divide_up(m, BM);
    const uint tile = workgroup_index() % tiles, split = workgroup_index() / tiles;
    if (split * k_per_split >= k) return;
    first_row = tile / columns * BM + gl_SubgroupID * TILES_M * TM;
    first_column = tile % columns * BN;
#endif
#ifndef STREAMED
    last_span = divide_up(min((split + 1) * k_per_split, k), SPAN) - 1;
    span = split * k_per_split / SPAN;
#endif

    fetch_for(0);
    UNROLL_ON_GPU for (uint step = 0; step < LOAD_AHEAD; step++) load_for(step);
    load_codebook();  // the first stage's barrier covers this and the indices
    [[dont_unroll]] for (uint i = gl_LocalInvocationIndex; i < TM * TN; i += THREADS) indices[i] = SUM(i);
    [[unroll]] for (uint i = 0; i < TILES_M * TILES_N; i++) sums[i] = SUMS(0);
    put_stage(0);
    fetch_for(STAGE_STEPS);
    buffer_start = BUFFER_WORDS;
    [[unroll]] for (uint j = 0; j < AHEAD; j++) load_activations(0, j);

    [[dont_unroll]] do {
        // An even number of stages leaves this as it was, and now the compiler knows.
        if (STAGE_STEPS < STEPS) buffer_start = AHEAD == 0 ? BUFFER_WORDS : 0;
        EACH_STEP(take_step);
#ifdef STACKED
        if (USED_STEPS < STEPS) break;
#endif
    } while (++span <= last_span);
#ifndef STREAMED
    store(split);
#endif
}

#if defined(STACKED)
#include "fragment_stacks.glsl"
#elif defined(STREAMED)
#include "fragment_streams.glsl"
#endif
