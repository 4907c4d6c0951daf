// `fragment` for a few tokens and a large matrix: a workgroup's whole share of B stays in shared memory.
//
// It is rounded and reordered once, at the start. The subgroups, which lie along m, then run with no barrier and
// no more loads of B. A share is at most BK / 256 spans, and stream-K or a team adds up those of a tile.
// Needs full subgroups.
#version 460
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#define SPANS
#include "operands.glsl"
#include "reordering.glsl"
#include "fragment_shape.glsl"

layout(constant_id = 16) const uint BK = 1024;
layout(constant_id = 17) const uint COLUMNS = 8;  // that are held: TN, or fewer if n is

const uint BM = THREADS / SUBGROUP_SIZE * TILES_M * TM, BN = TN;
#define USED_N 1

uint first_column, first_span, last_span;
#define SPAN_OF(step) min(span + (step) / STEPS, last_span)
#include "fragment_weights.glsl"
#include "fragment_store.glsl"

// A row is one span of one token. A matrix that is wider than COLUMNS reads on into the next span's rows, and
// gives sums that are dropped.
const uint ROWS = BK / SPAN * COLUMNS, PITCH = SPAN_WORDS + 1;
shared uvec4 staged_b[(ROWS + TN - COLUMNS) * PITCH];

// A thread moves whole steps of B.
const uint TURNS = (ROWS * STEPS + THREADS - 1) / THREADS;
Step fetched[TURNS];

uint row_in(uint turn) { return gl_LocalInvocationIndex / STEPS + turn * (THREADS / STEPS); }
uint own_step() { return gl_LocalInvocationIndex % STEPS; }
bool takes(uint turn) { return first_span + row_in(turn) / COLUMNS <= last_span; }

void fetch_b() {
    UNROLL_ON_GPU for (uint turn = 0; turn < TURNS; turn++) {
        const uint column = min(first_column + row_in(turn) % COLUMNS, n - 1);
        if (takes(turn)) fetched[turn] = load_step(column, first_span + row_in(turn) / COLUMNS, own_step());
    }
}

void put_b() {
    UNROLL_ON_GPU for (uint turn = 0; turn < TURNS; turn++) {
        if (!takes(turn)) continue;
        const uint word = row_in(turn) * PITCH + SKEWED_WORD(own_step(), STEPS);
        staged_b[word] = reordered(fetched[turn], 0);
        staged_b[word + 1] = reordered(fetched[turn], 1);
    }
}

void take_step(uint step) {
    decode(step);
    load_for(step + LOAD_AHEAD);
#if !SOFTWARE
    if ((step + LOAD_AHEAD) % PIECE_STEPS == 0) subgroupBarrier();  // no load is moved past it
#endif
    [[unroll]] for (uint depth = 0; depth < DEPTH; depth++) {
        ACTIVATIONS activations;
        const uint word = (span - first_span) * COLUMNS * PITCH + SKEWED_WORD(step, STEPS) + depth;
        coopMatLoad(activations, staged_b, word, PITCH, gl_CooperativeMatrixLayoutColumnMajor);
        [[unroll]] for (uint i = 0; i < TILES_M; i++)
            RUNNING_SUMS[i] = coopMatMulAdd(decoded_matrix(i, depth), activations, RUNNING_SUMS[i]);
    }
#ifdef HAS_UNITS
    if (step == STEPS - 1) add_span();
#endif
}

void multiply() {
    first_span = span;
    fetch_b();
    UNROLL_ON_GPU for (uint step = 0; step < LOAD_AHEAD; step++) load_for(step);
    load_codebook();
    [[dont_unroll]] for (uint i = gl_LocalInvocationIndex; i < TM * TN; i += THREADS) indices[i] = SUM(i);
    [[unroll]] for (uint i = 0; i < TILES_M; i++) sums[i] = SUMS(0);
    put_b();
    barrier();
    [[dont_unroll]] do {
        EACH_STEP(take_step);
    } while (++span <= last_span);
}

#ifdef TEAMED
#include "fragment_teams.glsl"
#else
#include "fragment_streams.glsl"
#endif
