// The `fragment` path: each weight is decoded once, straight into the registers of a cooperative matrix.
//
// A workgroup computes a BM x BN tile of D over one split of K. Its subgroups lie along m, each with
// TILES_M x TILES_N matrices of sums and rows that no other subgroup decodes. Only B passes through
// shared memory. The loop takes one span of 256 at a time, in 16 steps: see spans.glsl. Needs full subgroups.
// fragment_weights.glsl has A's side of a step, fragment_stages.glsl has B's, and fragment_store.glsl has D's.
#version 460
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#define SPANS
#include "operands.glsl"
#include "reordering.glsl"
#include "fragment_shape.glsl"

layout(constant_id = 16) const uint BK = 64;
layout(constant_id = 17) const bool CONVERTS_B = false;  // B is the original, and there is no conversion pass
layout(constant_id = 19) const uint B_AHEAD = 0;         // matrices, from loading B to multiplying it: less than ALONG_N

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

#ifdef TAILED
layout(constant_id = 22) const uint TAIL_N = 8;  // columns, after those of the TILES_N matrices
const uint BM = THREADS / SUBGROUP_SIZE * TILES_M * TM, BN = TILES_N * TN + TAIL_N;
#define ALONG_N (TILES_N + 1)
#else
const uint BM = THREADS / SUBGROUP_SIZE * TILES_M * TM, BN = TILES_N * TN;
#define ALONG_N USED_N
#endif
#include "fragment_stages.glsl"

uint first_column, last_span, buffer_start;
#define SPAN_OF(step) min(span + (step) / STEPS, last_span)
#include "fragment_weights.glsl"

#ifdef TAILED
#include "fragment_tail.glsl"
ACTIVATIONS activations[DEPTH * ALONG_N];
#else
ACTIVATIONS activations[DEPTH * TILES_N];
#endif

// Matrix `index` of a step's B. An index past the last belongs to the next step. So with B_AHEAD, a stage's
// barrier comes while there are still loaded matrices to multiply, and the matrix units work through it.
void load_activations(uint step, uint index) {
    const uint j = index % (DEPTH * ALONG_N), step_in_stage = (step + index / (DEPTH * ALONG_N)) % STAGE_STEPS;
    if (j == 0 && step_in_stage == 0) {
        barrier();
        buffer_start = BUFFER_WORDS - buffer_start;
    }
    const uint word = buffer_start + j % ALONG_N * TN * PITCH + WORD_OF(step_in_stage) + j / ALONG_N;
#ifdef TAILED
    if (j % ALONG_N == TILES_N)
        coopMatLoad(tail_activations[j / ALONG_N], staged_b, word, PITCH, gl_CooperativeMatrixLayoutColumnMajor);
    else
#endif
    coopMatLoad(activations[j], staged_b, word, PITCH, gl_CooperativeMatrixLayoutColumnMajor);
}

// Fetches the stage that starts `step` steps after the start of this span.
void fetch_for(uint step) { fetch_stage(first_column, SPAN_OF(step), step % STEPS); }

#ifdef USES_THEN_LOADS
// On NVIDIA, to use one load is to wait for all that have started. So a stage first uses what the one before loaded,
// and only then starts its own loads: those of B, and of A either an equal share of the next span, or what the next
// stage needs, which takes fewer registers.
void move_operands(uint step) {
    const uint STAGES = STEPS / STAGE_STEPS;
    if (step % STAGE_STEPS >= MOVING_STEPS) return;
    if (step % STAGE_STEPS == 0) put_stage(BUFFER_WORDS - buffer_start);
    moving_in = step % STAGE_STEPS;
    fetch_for((step / STAGE_STEPS + 2) * STAGE_STEPS);
    moving_in = EVERY_STEP;
    UNROLL_ON_GPU for (uint slot = 0; slot < SLOTS; slot++) {
#ifdef PHASED
        if (step % STAGE_STEPS == slot * MOVING_STEPS / SLOTS) load_stage(slot, (step / STAGE_STEPS + 1) * STAGE_STEPS);
#else
        const uint due = slot * STAGES / SLOTS * STAGE_STEPS + slot * STAGES % SLOTS * MOVING_STEPS / SLOTS;
        if (step == due) load_quarter(1 - set_in_use, slot, SPAN_OF(STEPS));
#endif
    }
    subgroupBarrier();  // no load is moved past it
}
#endif

void take_step(uint step) {
#ifdef STACKED
    if (step >= USED_STEPS) return;
#endif
    load_activations(step, AHEAD);
    decode(step);
#ifndef USES_THEN_LOADS
    load_for(step + LOAD_AHEAD);
#endif
    WEIGHTS weights[DEPTH * TILES_M];
    [[unroll]] for (uint i = 0; i < DEPTH * TILES_M; i++) weights[i] = decoded_matrix(i % TILES_M, i / TILES_M);

#if defined(USES_THEN_LOADS)
    move_operands(step);
#elif defined(STEERED)
    moving_in = step % STAGE_STEPS;
    put_stage(BUFFER_WORDS - buffer_start);
    fetch_for((step / STAGE_STEPS + 2) * STAGE_STEPS);
    moving_in = EVERY_STEP;
    subgroupBarrier();  // which costs no instruction, but no load is moved past it
#else
    // Early enough for the stores to be done by the next barrier.
#ifdef STACKED
    if (USED_STEPS == STEPS || step + STAGE_STEPS < USED_STEPS)
#endif
    if (step % STAGE_STEPS == STAGE_STEPS / 2 - 2) {
        put_stage(BUFFER_WORDS - buffer_start);
        fetch_for((step / STAGE_STEPS + 2) * STAGE_STEPS);
    }
#endif

    [[unroll]] for (uint j = 0; j < DEPTH * ALONG_N; j++) {
        if (j > 0) load_activations(step, j + AHEAD);
        [[unroll]] for (uint i = 0; i < TILES_M; i++) {
#ifdef TAILED
            if (j % ALONG_N == TILES_N) {
                tail_sums[i] = coopMatMulAdd(weights[j / ALONG_N * TILES_M + i], tail_activations[j / ALONG_N], tail_sums[i]);
                continue;
            }
#endif
            const uint sum = j % ALONG_N * TILES_M + i;
            RUNNING_SUMS[sum] = coopMatMulAdd(weights[j / ALONG_N * TILES_M + i], activations[j], RUNNING_SUMS[sum]);
        }
    }
#ifdef HAS_UNITS
    if (step == STEPS - 1) add_span();
#endif
}

#include "fragment_store.glsl"

#if defined(STACKED)
void multiply(uint split) {
#elif defined(SHARES_TILES)
void multiply() {
#else
void main() {
    // Neighbouring workgroups share their rows of A, which therefore come from memory once.
    const uint columns = divide_up(n, BN), tiles = columns * divide_up(m, BM);
    const uint tile = REMAINDER(workgroup_index(), tiles), split = QUOTIENT(workgroup_index(), tiles);
    if (split * k_per_split >= k) return;
    first_row = QUOTIENT(tile, columns) * BM + gl_SubgroupID * TILES_M * TM;
    first_column = REMAINDER(tile, columns) * BN;
#endif
#ifndef SHARES_TILES
    last_span = divide_up(min((split + 1) * k_per_split, k), SPAN) - 1;
    span = split * k_per_split / SPAN;
#endif

    fetch_for(0);
#ifdef USES_THEN_LOADS
    barrier();  // every subgroup needs all of B's first stage, so none of it is to queue behind A
#endif
#if defined(DOUBLE_BUFFERED)
    UNROLL_ON_GPU for (uint slot = 0; slot < SLOTS; slot++) load_quarter(0, slot, span);
#elif defined(PHASED)
    UNROLL_ON_GPU for (uint slot = 0; slot < SLOTS; slot++) load_first_stage(slot);
#else
    UNROLL_ON_GPU for (uint step = 0; step < LOAD_AHEAD; step++) load_for(step);
#endif
    load_codebook();  // the first stage's barrier covers this and the indices
    [[dont_unroll]] for (uint i = gl_LocalInvocationIndex; i < TM * TN; i += THREADS) indices[i] = SUM(i);
    [[unroll]] for (uint i = 0; i < TILES_M * TILES_N; i++) sums[i] = SUMS(0);
#ifdef TAILED
    [[unroll]] for (uint i = 0; i < TILES_M; i++) tail_sums[i] = TAIL_SUMS(0);
#endif
    put_stage(0);
#ifdef EARLY_HEADER
    UNROLL_ON_GPU for (uint slot = 0; slot < SLOTS; slot++) take_up_next_header(slot);
#endif
    fetch_for(STAGE_STEPS);
    buffer_start = BUFFER_WORDS;
    [[unroll]] for (uint j = 0; j < AHEAD; j++) load_activations(0, j);

    [[dont_unroll]] do {
        // An even number of stages leaves this as it was, and now the compiler knows.
        if (STAGE_STEPS < STEPS) buffer_start = AHEAD == 0 ? BUFFER_WORDS : 0;
#ifdef DOUBLE_BUFFERED
        // Registers cannot be indexed, so each set has its own copy of the steps.
        set_in_use = 0;
        EACH_STEP(take_step);
        if (++span > last_span) break;
        set_in_use = 1;
#endif
        EACH_STEP(take_step);
#ifdef STACKED
        if (USED_STEPS < STEPS) break;
#endif
    } while (++span <= last_span);
#ifndef SHARES_TILES
    store(split);
#endif
}

#if defined(STACKED)
#include "fragment_stacks.glsl"
#elif defined(STREAMED)
#include "fragment_streams.glsl"
#elif defined(TEAMED)
#include "fragment_teams.glsl"
#endif
