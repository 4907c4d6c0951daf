// `fragment` for a few tokens: B stays in registers, and A streams past it in the order in which it lies in memory.
//
// A workgroup's subgroups lie along K. Each rounds its own FOLDS spans of B once, and keeps them as matrices. Then, round
// after round, it multiplies them by those spans of a few rows. In one round the workgroups take neighbouring rows, so
// together they read one stretch of memory, which it gives more quickly than pieces of every row.
//
// With fewer tokens than a matrix has columns, the rest hold further spans. For two tokens in two folds:
//
//                       token 0          token 1
//                   span 0  span 1   span 0  span 1       columns of B's matrices
//   row 0  span 0  |   x   |   .   |    x   |   .   |
//          span 1  |   .   |   x   |    .   |   x   |     x is added up
//   row 1  span 0  |   x   |   .   |    x   |   .   |     . is dropped
//          span 1  |   .   |   x   |    .   |   x   |
//
// Where K is too long for one workgroup, MEMBERS of them share it: see fragment_meetings.glsl. Needs full subgroups.
#version 460
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#define SPANS
#define SWEPT
#include "operands.glsl"
#include "reordering.glsl"
#include "fragment_shape.glsl"
#include "fragment_weights.glsl"

layout(constant_id = 16) const uint COLUMNS = 8;  // tokens: TILES_N matrices hold FOLDS spans of each
layout(constant_id = 17) const uint FOLDS = 1;
layout(constant_id = 19) const bool HOLDS_ALL_TOKENS = true;  // which saves a division before the first load
layout(constant_id = 20) const bool FETCHES_AT_ONCE = true;   // there are registers for all of its B in f32

const uint SLICES = THREADS / SUBGROUP_SIZE, BM = TM / FOLDS, OUTPUTS = BM * COLUMNS;  // the last two are of a round
uint first_column, last_span;

// A slice's part of shared memory first takes its B, half a span of one matrix at a time. Then it takes the sums of two
// batches of rounds, so that one can be added up while the next is multiplied.
const uint HALF = STEPS / 2, PITCH = 2 * HALF + 1;  // one more against bank conflicts
const uint BATCH = 2 / TILES_N, ROUND_WORDS = TILES_N * TN * TM / 4;
const uint SLICE_WORDS = TN * PITCH > 2 * BATCH * ROUND_WORDS ? TN * PITCH : 2 * BATCH * ROUND_WORDS;
shared uvec4 staged[SLICES * SLICE_WORDS];

uint slice_start() { return gl_SubgroupID * SLICE_WORDS; }
uint word_of(uint round) { return round % (2 * BATCH) * ROUND_WORDS; }

// A lane moves whole steps of B.
const uint TURNS = (COLUMNS * FOLDS * HALF + SUBGROUP_SIZE - 1) / SUBGROUP_SIZE;
Step fetched[2 * TURNS];
ACTIVATIONS activations[STEPS * DEPTH * TILES_N];

uint column_in(uint turn) { return (turn * SUBGROUP_SIZE + gl_SubgroupInvocationID) / HALF; }
uint step_in(uint turn) { return (turn * SUBGROUP_SIZE + gl_SubgroupInvocationID) % HALF; }

void fetch_b(uint part) {
    UNROLL_ON_GPU for (uint turn = 0; turn < TURNS; turn++) {
        const uint token = min(first_column + column_in(turn) / FOLDS, n - 1), its_span = span + column_in(turn) % FOLDS;
        fetched[part * TURNS + turn] = load_step(token, min(its_span, last_span), part * HALF + step_in(turn));
    }
}

// A span beyond K becomes zeros, and meets the last of A's again.
void hold_b(uint part) {
    [[unroll]] for (uint j = 0; j < TILES_N; j++) {
        UNROLL_ON_GPU for (uint turn = 0; turn < TURNS; turn++) {
            if (turn * SUBGROUP_SIZE / HALF / TN != j) continue;
            const uint word = slice_start() + column_in(turn) % TN * PITCH + SKEWED_WORD(step_in(turn), HALF);
            const uint mask = span + column_in(turn) % FOLDS <= last_span ? ~0u : 0;
            staged[word] = reordered(fetched[part * TURNS + turn], 0) & mask;
            staged[word + 1] = reordered(fetched[part * TURNS + turn], 1) & mask;
        }
        subgroupBarrier();
        UNROLL_ON_GPU for (uint i = 0; i < HALF * DEPTH; i++) {
            const uint word = slice_start() + SKEWED_WORD(i / DEPTH, HALF) + i % DEPTH;
            coopMatLoad(activations[(part * HALF * DEPTH + i) * TILES_N + j], staged, word, PITCH,
                        gl_CooperativeMatrixLayoutColumnMajor);
        }
        subgroupBarrier();
    }
}

// Starts the loads of LOAD_AHEAD steps. After the last round they all read A's last row, and are not used. With a branch
// around them, NVIDIA's compiler would copy their registers, and so wait for them at once.
void load_from(uint first_step) {
    UNROLL_ON_GPU for (uint i = 0; i < LOAD_AHEAD / PIECE_STEPS * SLOTS; i++) {
        const uint piece = first_step / PIECE_STEPS + i / SLOTS, slot = i % SLOTS;
        const uint down = slot / QUARTERS * LANES_DOWN + gl_SubgroupInvocationID / DOWN_STRIDE % LANES_DOWN;
        const Span source = span_at(min(first_row + down / FOLDS, m - 1), min(span + down % FOLDS, last_span));
        if (piece == 0) loaded_headers[slot] = load_header(source, quarter_of(slot));
        loaded_pieces[piece * SLOTS + slot] = load_piece(source, quarter_of(slot), piece);
    }
#if !SOFTWARE
    subgroupBarrier();  // no load is moved past it
#endif
}

void take_step(uint step) {
    decode(step);
    [[unroll]] for (uint depth = 0; depth < DEPTH; depth++) {
        const WEIGHTS weights = decoded_matrix(0, depth);
        [[unroll]] for (uint j = 0; j < TILES_N; j++)
            RUNNING_SUMS[j] = coopMatMulAdd(weights, activations[(step * DEPTH + depth) * TILES_N + j], RUNNING_SUMS[j]);
    }
    if (step == STEPS - 1) {
#ifdef HAS_UNITS
        add_span();
#endif
        first_row += rows_apart;
    }
    if ((step + 1) % LOAD_AHEAD == 0) load_from((step + 1) % STEPS);
}

// An output is numbered by its round, its token and its row. Gives its token and its row in D.
uvec2 place_of(uint index, uint rounds_done) {
    return uvec2(first_column + index / BM % COLUMNS, first_row - (rounds_done - index / OUTPUTS) * rows_apart + index % BM);
}

bool lies_in_d(uvec2 place) { return place.x < n && place.y < m; }
void store(uvec2 place, float sum) { Output(d_address).values[place.x * m + place.y] = sum; }

#ifdef SPLIT
#include "fragment_meetings.glsl"
#else
const uint MEMBERS = 1;
#endif

void add_up(uint first_round, uint rounds_done) {
    [[dont_unroll]] for (uint index = first_round * OUTPUTS + gl_LocalInvocationIndex; index < rounds_done * OUTPUTS; index += THREADS) {
        float sum = 0;
        UNROLL_ON_GPU for (uint fold = 0; fold < FOLDS; fold++) {
            const uint at = 4 * word_of(index / OUTPUTS) + (index / BM % COLUMNS * FOLDS + fold) * TM + index % BM * FOLDS + fold;
            float of_fold = 0;
            UNROLL_ON_GPU for (uint slice = 0; slice < SLICES; slice++)
                of_fold += uintBitsToFloat(staged[slice * SLICE_WORDS + at / 4][at % 4]);
            sum += of_fold;
        }
#ifdef SPLIT
        own_parts[index] = sum;
#else
        const uvec2 place = place_of(index, rounds_done);
        if (lies_in_d(place)) store(place, finished(sum, place.x, place.y));
#endif
    }
}

void main() {
    const uint member = workgroup_index() % MEMBERS, tile = workgroup_index() / MEMBERS, columns = divide_up(n, COLUMNS);
    first_row = (HOLDS_ALL_TOKENS ? tile : QUOTIENT(tile, columns)) * BM;
    first_column = HOLDS_ALL_TOKENS ? 0 : REMAINDER(tile, columns) * COLUMNS;
#ifndef QUICK_START
    if (first_row >= rows_apart) return;
#endif
    span = (member * SLICES + gl_SubgroupID) * FOLDS, last_span = (k - 1) / SPAN;

    // B's loads go first, or they would queue behind A's.
    fetch_b(0);
    if (FETCHES_AT_ONCE) fetch_b(1);
    load_from(0);
    hold_b(0);
    if (!FETCHES_AT_ONCE) fetch_b(1);
    hold_b(1);
    load_codebook();
    if (CODEBOOK_WORDS > 0) barrier();

    uint rounds_done = 0;
    [[dont_unroll]] do {
        [[unroll]] for (uint j = 0; j < TILES_N; j++) sums[j] = SUMS(0);
        EACH_STEP(take_step);
        [[unroll]] for (uint j = 0; j < TILES_N; j++)
            coopMatStore(coopmat<float, gl_ScopeSubgroup, TM, TN, gl_MatrixUseAccumulator>(sums[j]), staged,
                         slice_start() + word_of(rounds_done) + j * TN * TM / 4, TM / 4, gl_CooperativeMatrixLayoutColumnMajor);
        if (++rounds_done % BATCH != 0 && first_row < m) continue;
        barrier();
        add_up((rounds_done - 1) / BATCH * BATCH, rounds_done);
    } while (first_row < m);
#ifdef SPLIT
    barrier();
    meet(member, rounds_done);
#endif
}
