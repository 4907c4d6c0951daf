// `fragment` for a few tokens or a small matrix, in one pass: nothing converts B first, or adds up parts after.
//
// All the subgroups of a workgroup take the same BM rows and COLUMNS tokens, and they take turns along K, a span at a
// time. Each rounds its own span of B into shared memory, so none waits for another until their sums are added up.
// Every workgroup reads all of its tokens, which is why this suits only a few. Needs full subgroups.
#version 460
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#define SPANS
#define STEERED
#include "operands.glsl"
#include "reordering.glsl"
#include "fragment_shape.glsl"

layout(constant_id = 16) const uint COLUMNS = 8;  // at most TN: the matrices' other columns give sums that are dropped

uint first_column, next_span;
#define SPAN_OF(step) ((step) < STEPS ? span : next_span)
#include "fragment_weights.glsl"

// Shared memory limits how many workgroups share a core. So the span of a few tokens is cut into FOLDS, and each
// fold lies where the one before has its unused columns.
layout(constant_id = 17) const uint FOLDS = 1;
const uint FOLD_STEPS = STEPS / FOLDS, PITCH = 2 * FOLD_STEPS + 1;  // one more against bank conflicts
const uint SLICES = THREADS / SUBGROUP_SIZE, BM = TILES_M * TM, SLICE_WORDS = ((FOLDS - 1) * COLUMNS + TN) * PITCH;
shared uvec4 staged[SLICES * SLICE_WORDS];

// After its last span, a slice with the fewest tokens loads that span again, which costs less than a branch.
const bool SKIPS_LOADS = COLUMNS > 2;

// A lane moves whole steps of B.
const uint TURNS = (COLUMNS * STEPS + SUBGROUP_SIZE - 1) / SUBGROUP_SIZE;
Step fetched[TURNS];

uint slice_start() { return gl_SubgroupID * SLICE_WORDS; }
uint word_of(uint step) { return slice_start() + step / FOLD_STEPS * COLUMNS * PITCH + step % FOLD_STEPS * 2; }
#ifdef NOTHING_AHEAD
#define loads_next() false  // many subgroups hide each other's waiting, or each has only one span
#else
bool loads_next() { return !SKIPS_LOADS || (span + SLICES) * SPAN < k; }
#endif
uint column_in(uint turn) { return (turn * SUBGROUP_SIZE + gl_SubgroupInvocationID) / STEPS; }
uint step_in(uint turn) { return (turn * SUBGROUP_SIZE + gl_SubgroupInvocationID) % STEPS; }

void fetch_b() {
    UNROLL_ON_GPU for (uint turn = 0; turn < TURNS; turn++)
        fetched[turn] = load_step(min(first_column + column_in(turn), n - 1), next_span, step_in(turn));
}

void put_b() {
    UNROLL_ON_GPU for (uint turn = 0; turn < TURNS; turn++) {
        if (COLUMNS * STEPS % SUBGROUP_SIZE != 0 && column_in(turn) >= COLUMNS) continue;
        const uint word = word_of(step_in(turn)) + column_in(turn) * PITCH;
        staged[word] = reordered(fetched[turn], 0);
        staged[word + 1] = reordered(fetched[turn], 1);
    }
}

void take_step(uint step) {
    decode(step);
#if defined(DOUBLE_BUFFERED)
    UNROLL_ON_GPU for (uint slot = step; slot < SLOTS; slot += STEPS) load_quarter(1 - set_in_use, slot, next_span);
#if !SOFTWARE
    if (step < SLOTS) subgroupBarrier();  // no load is moved past it
#endif
#elif !defined(NOTHING_AHEAD)
    if (step + LOAD_AHEAD < STEPS || loads_next()) load_for(step + LOAD_AHEAD);
#if !SOFTWARE
    if (!SKIPS_LOADS && (step + LOAD_AHEAD) % PIECE_STEPS == 0) subgroupBarrier();  // likewise
#endif
#endif
    [[unroll]] for (uint depth = 0; depth < DEPTH; depth++) {
        ACTIVATIONS activations;
        coopMatLoad(activations, staged, word_of(step) + depth, PITCH, gl_CooperativeMatrixLayoutColumnMajor);
        [[unroll]] for (uint i = 0; i < TILES_M; i++)
            RUNNING_SUMS[i] = coopMatMulAdd(decoded_matrix(i, depth), activations, RUNNING_SUMS[i]);
    }
#ifdef HAS_UNITS
    if (step == STEPS - 1) add_span();
#endif
}

// These are macros, because a function would change the code of kernels that have tuned winners.
#if defined(DOUBLE_BUFFERED)
#define LOAD_SPAN() UNROLL_ON_GPU for (uint slot = 0; slot < SLOTS; slot++) load_quarter(0, slot, span); fetch_b()
#elif defined(NOTHING_AHEAD)
#define LOAD_SPAN() UNROLL_ON_GPU for (uint step = 0; step < STEPS; step++) load_for(step); fetch_b()
#else
#define LOAD_SPAN() UNROLL_ON_GPU for (uint step = 0; step < LOAD_AHEAD; step++) load_for(step); fetch_b()
#endif

#define TAKE_SPAN(first) \
    span = first + gl_SubgroupID, next_span = min(span + SLICES, last_span); \
    put_b(); \
    if (loads_next()) fetch_b(); \
    subgroupBarrier(); \
    if (span <= last_span) { EACH_STEP(take_step); } \
    subgroupBarrier()

// A slice's sums take the place of its B, and are added up in the order of the slices.
void store() {
    [[unroll]] for (uint i = 0; i < TILES_M; i++) {
        const uint word = slice_start() + i * TM / 4;
        coopMatStore(coopmat<float, gl_ScopeSubgroup, TM, TN, gl_MatrixUseAccumulator>(sums[i]), staged, word, BM / 4,
                     gl_CooperativeMatrixLayoutColumnMajor);
    }
    barrier();
    [[dont_unroll]] for (uint index = gl_LocalInvocationIndex; index < COLUMNS * BM; index += THREADS) {
        const uint row = first_row + index % BM, column = first_column + index / BM;
        float sum = 0;
        UNROLL_ON_GPU for (uint slice = 0; slice < SLICES; slice++)
            sum += uintBitsToFloat(staged[slice * SLICE_WORDS + index / 4][index % 4]);
        if (row < m && column < n) Output(d_address).values[column * m + row] = finished(sum, column, row);
    }
}

void main() {
    // Neighbouring workgroups share their rows of A, which therefore come from memory once.
    const uint columns = divide_up(n, COLUMNS);
    first_row = QUOTIENT(workgroup_index(), columns) * BM, first_column = REMAINDER(workgroup_index(), columns) * COLUMNS;
    if (first_row >= m) return;
    const uint last_span = (k - 1) / SPAN;
    span = next_span = min(gl_SubgroupID, last_span);
    LOAD_SPAN();
    load_codebook();
    if (CODEBOOK_WORDS > 0) barrier();
    [[unroll]] for (uint i = 0; i < TILES_M; i++) sums[i] = SUMS(0);

    // Slices with no span left go round too: lavapipe 26.2 mixes up barriers unless all subgroups meet as many.
    [[dont_unroll]] for (uint first = 0; first <= last_span; first += SLICES) {
#ifdef DOUBLE_BUFFERED
        // Registers cannot be indexed, so each set has its own copy of the steps.
        set_in_use = 0;
        TAKE_SPAN(first);
        if ((first += SLICES) > last_span) break;
        set_in_use = 1;
#endif
        TAKE_SPAN(first);
#ifdef NOTHING_AHEAD
        span = next_span;
        if (first + SLICES <= last_span) { LOAD_SPAN(); }
#endif
    }
    store();
}
