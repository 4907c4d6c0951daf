// How B reaches the matrices of `fragment`: in stages of BN x BK values, through two buffers in shared memory.
// While one stage is multiplied, the next is put into the other buffer and the one after that is fetched.

const uint STAGE_STEPS = BK / 16, STAGE_WORDS = BK / 8;
const uint PITCH = STAGE_WORDS + 1;  // one more against bank conflicts
const uint BUFFER_WORDS = BN * PITCH;
shared uvec4 staged_b[2 * BUFFER_WORDS];

#if defined(DOUBLE_BUFFERED) || defined(PHASED)
#define USES_THEN_LOADS  // move_operands in fragment.comp says why
#endif

#ifdef USES_THEN_LOADS
#define WORD_OF(step) (CONVERTS_B ? SKEWED_WORD(step, STAGE_STEPS) : 2 * (step))
#else
#define WORD_OF(step) 2 * step
#endif

// A thread moves words that reorder.comp wrote, or with CONVERTS_B, whole steps of the original B.
const uint UNITS_IN_ROW = CONVERTS_B ? STAGE_STEPS : STAGE_WORDS, UNITS = BN * UNITS_IN_ROW;
#ifdef QUAD_TURN
const uint TURNS = UNITS / THREADS;
#else
const uint TURNS = (UNITS + THREADS - 1) / THREADS;
#endif
uvec4 fetched_words[TURNS];
Step fetched_steps[TURNS];

#ifdef STACKED
#define USED_UNITS (USED_N * TN * UNITS_IN_ROW)
#else
#define USED_UNITS UNITS
#endif

// A steered kernel spreads the turns over a stage's steps, so that they do not hold up the multiplies all at once.
#ifdef STEERED
#ifdef USES_THEN_LOADS
const uint MOVING_STEPS = STAGE_STEPS / 2;  // the rest give the loads time to arrive
#else
#define MOVING_STEPS STAGE_STEPS
#endif
const uint EVERY_STEP = STEPS;
uint moving_in = EVERY_STEP;
#define SKIP_UNLESS_DUE(turn) if (moving_in != EVERY_STEP && moving_in != turn * MOVING_STEPS / TURNS) continue
#else
#define SKIP_UNLESS_DUE(turn)
#endif

bool takes(uint turn) {
    return (turn + 1) * THREADS <= USED_UNITS || turn * THREADS + gl_LocalInvocationIndex < USED_UNITS;
}
uint column_in(uint turn) { return gl_LocalInvocationIndex / UNITS_IN_ROW + turn * (THREADS / UNITS_IN_ROW); }
uint unit_in_row() { return gl_LocalInvocationIndex % UNITS_IN_ROW; }

#ifdef QUAD_TURN
// The last turn has a step for only a quarter of the threads. So all take a quad each, which needs fewer registers and
// keeps no subgroup waiting for another. The host knows that each half of a quad then fills one element of a word.
vec4 fetched_quad;
#define QUAD_IS_DUE (moving_in == EVERY_STEP || moving_in == MOVING_STEPS - 1)

uint quad_column() { return TURNS * (THREADS / STAGE_STEPS) + gl_LocalInvocationIndex / STAGE_STEPS / 4; }
uint quad_quarter() { return gl_LocalInvocationIndex / STAGE_STEPS % 4; }

void fetch_quad(uint first_column, uint span, uint first_step) {
    const uint column = min(first_column + quad_column(), n - 1);
    const uint first = column * k + span * SPAN + quad_position(quad_quarter(), unit_in_row());
    fetched_quad = FloatQuads(advance(b_address, 4 * first)).values[quad_position(0, first_step) / 4];
}

void put_quad(uint buffer_start) {
    const vec4 quad = fetched_quad.QUAD_ORDER;
    const uint word = buffer_start + quad_column() * PITCH + WORD_OF(unit_in_row());
    staged_b[word][quad_quarter()] = packHalf2x16(vec2(quad[LOW_COLUMNS & 3], quad[LOW_COLUMNS >> 4 & 3]));
    staged_b[word + 1][quad_quarter()] = packHalf2x16(vec2(quad[HIGH_COLUMNS & 3], quad[HIGH_COLUMNS >> 4 & 3]));
}
#endif

#ifdef EXPERTS
// An expert's rows of B lie apart. A thread with no row for a turn takes B's first, which keeps the loop free of branches.
uint b_rows_of_turns[TURNS];

void fetch_stage(uint first_column, uint span, uint first_step) {
    [[unroll]] for (uint turn = 0; turn < TURNS; turn++) {
        if (turn * THREADS >= USED_UNITS) continue;
        const uint word = (span * b_rows + b_rows_of_turns[turn]) * SPAN_WORDS + unit_in_row();
        if (CONVERTS_B) fetched_steps[turn] = load_step(b_rows_of_turns[turn], span, first_step + unit_in_row());
        else fetched_words[turn] = Bytes16(advance(b_address, 16 * word)).values[2 * first_step];
    }
}
#else
void fetch_stage(uint first_column, uint span, uint first_step) {
#ifdef QUAD_TURN
    if (QUAD_IS_DUE) fetch_quad(first_column, span, first_step);
#endif
    const uint first_word = (span * b_rows + first_column + column_in(0)) * SPAN_WORDS + unit_in_row();
    Bytes16 words = Bytes16(advance(b_address, 16 * first_word));
    [[unroll]] for (uint turn = 0; turn < TURNS; turn++) {
        SKIP_UNLESS_DUE(turn);
        if (CONVERTS_B) {
            const uint column = min(first_column + column_in(turn), n - 1);
            if (takes(turn)) fetched_steps[turn] = load_step(column, span, first_step + unit_in_row());
        } else {
            // A thread with no last turn repeats its first, which keeps the loop free of branches.
            const uint further = takes(turn) ? turn * (THREADS / UNITS_IN_ROW) : 0;
            if (takes(0)) fetched_words[turn] = words.values[further * SPAN_WORDS + 2 * first_step];
        }
    }
}
#endif

void put_stage(uint buffer_start) {
#ifdef QUAD_TURN
    if (QUAD_IS_DUE) put_quad(buffer_start);
#endif
    [[unroll]] for (uint turn = 0; turn < TURNS; turn++) {
#ifdef STACKED
        if (turn * THREADS >= USED_UNITS) continue;
#endif
        SKIP_UNLESS_DUE(turn);
        if (!takes(turn)) continue;
        const uint row = buffer_start + column_in(turn) * PITCH;
        if (CONVERTS_B) {
            staged_b[row + WORD_OF(unit_in_row())] = reordered(fetched_steps[turn], 0);
            staged_b[row + WORD_OF(unit_in_row()) + 1] = reordered(fetched_steps[turn], 1);
        } else {
            staged_b[row + unit_in_row()] = fetched_words[turn];
        }
    }
}
