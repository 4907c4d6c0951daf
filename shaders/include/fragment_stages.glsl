// How B reaches the matrices of `fragment`: in stages of BN x BK values, through two buffers in shared memory.
// While one stage is multiplied, the next is put into the other buffer and the one after that is fetched.

const uint STAGE_STEPS = BK / 16, STAGE_WORDS = BK / 8;
const uint PITCH = STAGE_WORDS + 1;  // one more against bank conflicts
const uint BUFFER_WORDS = BN * PITCH;
shared uvec4 staged_b[2 * BUFFER_WORDS];

// A thread moves words that reorder.comp wrote, or with CONVERTS_B, whole steps of the original B.
const uint UNITS_IN_ROW = CONVERTS_B ? STAGE_STEPS : STAGE_WORDS, UNITS = BN * UNITS_IN_ROW;
const uint TURNS = (UNITS + THREADS - 1) / THREADS;
uvec4 fetched_words[TURNS];
Step fetched_steps[TURNS];

#ifdef STACKED
#define USED_UNITS (USED_N * TN * UNITS_IN_ROW)
#else
#define USED_UNITS UNITS
#endif

// A steered kernel spreads the turns over a stage's steps, so that they do not hold up the multiplies all at once.
#ifdef STEERED
#ifdef DOUBLE_BUFFERED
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
    [[unroll]] for (uint turn = 0; turn < TURNS; turn++) {
#ifdef STACKED
        if (turn * THREADS >= USED_UNITS) continue;
#endif
        SKIP_UNLESS_DUE(turn);
        if (!takes(turn)) continue;
        const uint row = buffer_start + column_in(turn) * PITCH;
        if (CONVERTS_B) {
            staged_b[row + 2 * unit_in_row()] = reordered(fetched_steps[turn], 0);
            staged_b[row + 2 * unit_in_row() + 1] = reordered(fetched_steps[turn], 1);
        } else {
            staged_b[row + unit_in_row()] = fetched_words[turn];
        }
    }
}
