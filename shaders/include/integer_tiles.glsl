// All of an integer path but its multiplies. runs.glsl says what a run is.
//
// A workgroup computes a BM x COLUMNS tile of D over all of K. It is cut into slices, which take turns along K a span
// at a time, so that a few tokens still fill the card with no pass to add up parts. A slice keeps its span of B in
// shared memory. Each of its lanes decodes one quarter of ROWS rows, and keeps sums of its own to the end.
//
// Before this file, a path includes runs.glsl and integer_shape.glsl, and gives
//   ROW_LANES, SHARERS   a slice's lanes along m, and how many of those on one quarter of a row share out the columns
//   ROUND                the columns whose sums are added up at a time
// and after it, the functions that are declared here.

uint quarter();
uint row_lane();
uint own_column(uint index);
void clear_staging();
void put_quants(uint column, uint line, uvec4 words);
void multiply_run(uint run);  // `quants`, by the slice's B, and gives each product to add_product

const uint SLICES = THREADS / SLICE, BM = ROWS * ROW_LANES, OWN_COLUMNS = COLUMNS / SHARERS;
const uint LINES = COLUMNS * SPAN_LINES, TURNS = (LINES + SLICE - 1) / SLICE;

shared vec2 staged_scales[SLICES * COLUMNS * RUNS * 4];
shared float lane_sums[ROUND * SLICES * 4 * BM];

struct Quarter { Header header; Piece pieces[PIECES]; };

// These stay in registers only because every loop over them is unrolled.
Quarter loaded[ROWS], quarters[ROWS];
uvec4 loaded_b[TURNS];
uint b_lines[TURNS];
uint quants[ROWS * RUN_STEPS];
vec2 scales_of_a[ROWS];  // and the minimums
float sums[OWN_COLUMNS * ROWS];

uint first_row, first_column, column_of_tiles;

uint thread() {
    return SUBGROUP_SIZE > 0 ? gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID : gl_LocalInvocationIndex;
}
uint slice() { return SLICES > 1 ? thread() / SLICE : 0; }
uint lane() { return thread() % SLICE; }
uint spans() { return divide_up(k, SPAN); }
uint scales_at(uint column, uint run, uint quarter) { return ((slice() * COLUMNS + column) * RUNS + run) * 4 + quarter; }

// Subgroups that need not wait for each other hide each other's waits for memory.
void wait_for_slice() {
    if (SLICE == SUBGROUP_SIZE) subgroupBarrier();
    else barrier();
}

// Columns beyond the last repeat it, and their sums are dropped.
uint d_row_of(uint column) {
    const uint held = min(column, n - first_column - 1);
#ifdef EXPERTS
    return d_row_in(column_of_tiles, COLUMNS, held);
#else
    return first_column + held;
#endif
}

void find_lines_of_b() {
    UNROLL_ON_GPU for (uint turn = 0; turn < TURNS; turn++) {
        const uint line = turn * SLICE + lane();
        uint row = d_row_of(min(line / SPAN_LINES, COLUMNS - 1));
#ifdef EXPERTS
        row /= sharing_b;
#endif
        b_lines[turn] = row * spans() * SPAN_LINES + line % SPAN_LINES;
    }
}

// Rows beyond m and spans beyond k repeat the last one, so the loads need no branch.
void load(uint wanted) {
    const uint span = min(wanted, spans() - 1);
    UNROLL_ON_GPU for (uint r = 0; r < ROWS; r++) {
        const Span source = span_at(min(first_row + r * ROW_LANES + row_lane(), m - 1), span);
        loaded[r].header = load_header(source, quarter());
        [[unroll]] for (uint piece = 0; piece < PIECES; piece++)
            loaded[r].pieces[piece] = load_piece(source, quarter(), piece);
    }
    UNROLL_ON_GPU for (uint turn = 0; turn < TURNS; turn++)
        loaded_b[turn] = Bytes16(b_address).values[b_lines[turn] + span * SPAN_LINES];
}

void stage_b() {
    UNROLL_ON_GPU for (uint turn = 0; turn < TURNS; turn++) {
        const uint column = (turn * SLICE + lane()) / SPAN_LINES, line = (turn * SLICE + lane()) % SPAN_LINES;
        if ((turn + 1) * SLICE > LINES && column >= COLUMNS) continue;
        if (line < QUANT_LINES) {
            put_quants(column, line, loaded_b[turn]);
        } else {
            const uint at = scales_at(column, (line - QUANT_LINES) / 4 * 2, line % 4);
            staged_scales[at] = uintBitsToFloat(loaded_b[turn].xy);
            staged_scales[at + 4] = uintBitsToFloat(loaded_b[turn].zw);
        }
    }
}

void add_product(uint run, uint own, uint r, int product) {
    const vec2 of_b = staged_scales[scales_at(own_column(own), run, quarter())];
    sums[own * ROWS + r] += scales_of_a[r].x * (of_b.x * float(product));
#ifdef HAS_MINIMUM
    sums[own * ROWS + r] -= scales_of_a[r].y * of_b.y;
#endif
}

void take_run(uint run) {
    UNROLL_ON_GPU for (uint r = 0; r < ROWS; r++) {
        UNROLL_ON_GPU for (uint quad = 0; quad < RUN_STEPS; quad++) {
            const uint step = step_of(run, quad);
            const Quad decoded = decode_quad(quarters[r].header, quarters[r].pieces[step * PIECES / STEPS], quarter(), step);
            quants[r * RUN_STEPS + quad] = decoded.quants;
            if (quad == 0) scales_of_a[r] = vec2(decoded.scale, decoded.minimum);
        }
    }
    multiply_run(run);
}

// Written out for the reason that EACH_STEP is.
void take_runs() {
#if SOFTWARE
    [[dont_unroll]] for (uint run = 0; run < RUNS; run++) take_run(run);
#else
    take_run(0); take_run(1);
#if RUN_STEPS < 8
    take_run(2); take_run(3);
#endif
#if RUN_STEPS < 4
    take_run(4); take_run(5); take_run(6); take_run(7);
#endif
#endif
}

uint sums_at(uint column, uint slice, uint row) { return ((column * SLICES + slice) * BM + row) * 4; }

// Adds up the quarters and the slices, always in the same order.
void store() {
    UNROLL_ON_GPU for (uint first = 0; first < COLUMNS; first += ROUND) {
        if (first > 0) barrier();
        UNROLL_ON_GPU for (uint i = 0; i < ROUND / SHARERS * ROWS; i++) {
            const uint own = first / SHARERS + i / ROWS, row = i % ROWS * ROW_LANES + row_lane();
            if (own < OWN_COLUMNS)
                lane_sums[sums_at(own_column(own) - first, slice(), row) + quarter()] = sums[own * ROWS + i % ROWS];
        }
        barrier();
        [[dont_unroll]] for (uint index = gl_LocalInvocationIndex; index < ROUND * BM; index += THREADS) {
            const uint column = first + index / BM, row = first_row + index % BM;
            if (column >= COLUMNS || first_column + column >= n || row >= m) continue;
            vec4 sum = vec4(0);
            UNROLL_ON_GPU for (uint from = 0; from < SLICES; from++)
                [[unroll]] for (uint e = 0; e < 4; e++) sum[e] += lane_sums[sums_at(index / BM, from, index % BM) + e];
            Output(d_address).values[d_row_of(column) * m + row] = sum.x + sum.y + sum.z + sum.w;
        }
    }
}

bool take_tile() {
#ifdef STACKED
    const Share share = this_share(divide_up(m, BM));
    if (share.split > 0 || !take_column(share.column, COLUMNS)) return false;
    first_row = share.row * BM, first_column = first_place, column_of_tiles = share.column;
#else
    // Neighbouring workgroups share their rows of A, which therefore come from memory once.
    const uint columns = divide_up(n, COLUMNS);
    first_row = workgroup_index() / columns * BM, first_column = workgroup_index() % columns * COLUMNS;
#endif
    return first_row < m;
}

void main() {
    if (!take_tile()) return;
    find_lines_of_b();
    if (PREFETCH) load(slice());
    load_codebook();
    clear_staging();
    barrier();
    [[unroll]] for (uint i = 0; i < OWN_COLUMNS * ROWS; i++) sums[i] = 0;

    [[dont_unroll]] for (uint first = 0; first < spans(); first += SLICES) {
        if (!PREFETCH) load(first + slice());
        [[unroll]] for (uint r = 0; r < ROWS; r++) quarters[r] = loaded[r];
        stage_b();
        if (PREFETCH && first + SLICES < spans()) load(first + SLICES + slice());
        wait_for_slice();
        if (first + slice() < spans()) take_runs();
        wait_for_slice();
    }
    store();
}
