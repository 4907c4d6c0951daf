// How A reaches the matrices of `fragment`: each lane loads and decodes the very weights that it holds.
// A shader sets `first_row` and `span`, and defines SPAN_OF(step), where steps from 16 on belong to its next span.
// Or else it fills `loaded_headers` and `loaded_pieces` itself.

#include "halves.glsl"

#define WEIGHTS coopmat<float16_t, gl_ScopeSubgroup, TM, TK, gl_MatrixUseA>
#define ACTIVATIONS coopmat<float16_t, gl_ScopeSubgroup, TK, TN, gl_MatrixUseB>
#define SUMS coopmat<SUM, gl_ScopeSubgroup, TM, TN, gl_MatrixUseAccumulator>

// One lane's part of a step. On NVIDIA that is one quarter of two rows for each matrix: VALUES is 4.
const uint DEPTH = 16 / TK;                                   // matrices in a step
const uint LANE_ROWS = TM / LANES_DOWN, LANE_COLUMNS = TK / LANES_ACROSS;
const uint VALUES = DEPTH * LANE_COLUMNS, QUARTERS = (VALUES + 3) / 4;
const uint SLOTS = TILES_M * LANE_ROWS * QUARTERS;            // quads that it decodes
const uint PIECE_STEPS = STEPS / PIECES;

#ifndef REALIGNED
#define LoadedHeader Header
#define LoadedPiece Piece
#define realigned_header(loaded, quarter) loaded
#define realigned_piece(loaded, quarter, piece) loaded
#endif

// These stay in registers only because every loop over them is unrolled.
SUMS sums[TILES_M * TILES_N];
#ifdef DOUBLE_BUFFERED
struct Quarter { Header header; Piece pieces[PIECES]; };
Quarter quarters[2 * SLOTS];
uint set_in_use;  // 0 or 1. The other is being loaded with the next span
#else
Header headers[SLOTS];
LoadedHeader loaded_headers[SLOTS];
Piece pieces[SLOTS];
LoadedPiece loaded_pieces[PIECES * SLOTS];
#endif
f16vec4 quads[SLOTS];

uint first_row, span;

uint first_value() { return gl_SubgroupInvocationID / ACROSS_STRIDE % LANES_ACROSS * VALUES; }
uint quarter_of(uint slot) { return first_value() / 4 + slot % QUARTERS; }

// Rows beyond m repeat the last one, so the loop needs no branch. Their sums are dropped.
#ifdef PAIRED
// A subgroup's two matrices are the same rows of two A's, the gate's first. So one lane has both sums of an output.
uint row_of(uint slot) {
    const uint row = slot / QUARTERS % LANE_ROWS * LANES_DOWN + gl_SubgroupInvocationID / DOWN_STRIDE % LANES_DOWN;
    return min(first_row / 2 + row, m / 2 - 1);
}
#else
uint row_of(uint slot) {
    return min(first_row + slot / QUARTERS * LANES_DOWN + gl_SubgroupInvocationID / DOWN_STRIDE % LANES_DOWN, m - 1);
}
#endif

#ifdef PAIRED
#define CHOOSE_A(slot) a_address = slot < SLOTS / 2 ? factors_address : up_address
#else
#define CHOOSE_A(slot)
#endif

#ifdef DOUBLE_BUFFERED
void load_quarter(uint set, uint slot, uint of_span) {
    CHOOSE_A(slot);
    const Span source = span_at(row_of(slot), of_span);
    quarters[set * SLOTS + slot].header = load_header(source, quarter_of(slot));
    UNROLL_ON_GPU for (uint piece = 0; piece < PIECES; piece++)
        quarters[set * SLOTS + slot].pieces[piece] = load_piece(source, quarter_of(slot), piece);
}
#elif defined(PHASED)
// Loaded and realigned a stage before it is needed, a header evens out the stages' work. That takes more registers.
#ifdef EARLY_HEADER
const uint HEADER_LEAD = STAGE_STEPS;
Header next_headers[SLOTS];
void take_up_next_header(uint slot) { next_headers[slot] = realigned_header(loaded_headers[slot], quarter_of(slot)); }
#else
const uint HEADER_LEAD = 0;
#endif

void load_header_for(uint slot, uint step) {
    loaded_headers[slot] = load_header(span_at(row_of(slot), SPAN_OF(step)), quarter_of(slot));
}

// There are two stages or more in a span, so none of these overwrites a piece that has yet to be decoded.
void load_stage(uint slot, uint first_step) {
    CHOOSE_A(slot);
    if ((first_step + HEADER_LEAD) % STEPS == 0) load_header_for(slot, first_step + HEADER_LEAD);
    const Span source = span_at(row_of(slot), SPAN_OF(first_step));
    UNROLL_ON_GPU for (uint piece = 0; piece < PIECES; piece++)
        if (piece * PIECE_STEPS / STAGE_STEPS == first_step % STEPS / STAGE_STEPS)
            loaded_pieces[piece * SLOTS + slot] = load_piece(source, quarter_of(slot), piece);
}

void load_first_stage(uint slot) {
    CHOOSE_A(slot);
    if (HEADER_LEAD > 0) load_header_for(slot, 0);
    load_stage(slot, 0);
}
#elif defined(SPAN_OF)
// Starts the loads that a step will need.
void load_for(uint step) {
    if (step % PIECE_STEPS != 0) return;
    const uint piece = step / PIECE_STEPS % PIECES;
    UNROLL_ON_GPU for (uint slot = 0; slot < SLOTS; slot++) {
        CHOOSE_A(slot);
        const Span source = span_at(row_of(slot), SPAN_OF(step));
        if (piece == 0) loaded_headers[slot] = load_header(source, quarter_of(slot));
        loaded_pieces[piece * SLOTS + slot] = load_piece(source, quarter_of(slot), piece);
    }
}
#endif

#ifdef HAS_UNITS
// Each span of a row is decoded in a unit of its own, so its products are added up apart.
SUMS span_sums[TILES_M * TILES_N];
#define RUNNING_SUMS span_sums
#else
#define RUNNING_SUMS sums
#endif

void decode(uint step) {
#ifdef HAS_UNITS
    if (step == 0) [[unroll]] for (uint i = 0; i < TILES_M * TILES_N; i++) span_sums[i] = SUMS(0);
#endif
    UNROLL_ON_GPU for (uint slot = 0; slot < SLOTS; slot++) {
#ifdef DOUBLE_BUFFERED
        const uint at = set_in_use * SLOTS + slot;
        const Quad quad = decode_quad(quarters[at].header, quarters[at].pieces[step / PIECE_STEPS], quarter_of(slot), step);
#else
#ifdef EARLY_HEADER
        if (step == 0) headers[slot] = next_headers[slot];
        if (step == STEPS - HEADER_LEAD) take_up_next_header(slot);
#else
        if (step == 0) headers[slot] = realigned_header(loaded_headers[slot], quarter_of(slot));
#endif
        if (step % PIECE_STEPS == 0)
            pieces[slot] = realigned_piece(loaded_pieces[step / PIECE_STEPS * SLOTS + slot], quarter_of(slot),
                                           step / PIECE_STEPS);
        const Quad quad = decode_quad(headers[slot], pieces[slot], quarter_of(slot), step);
#endif
        quads[slot] = HALVES_OF(quad);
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

#ifdef HAS_UNITS
// A lane need not hold the sums of its own rows. So a multiply hands out the units, as it does the products.
void add_span() {
    UNROLL_ON_GPU for (uint slot = 0; slot < SLOTS; slot++) {
#ifdef DOUBLE_BUFFERED
        quads[slot] = unit_of(quarters[set_in_use * SLOTS + slot].header).xyxy;
#else
        quads[slot] = unit_of(headers[slot]).xyxy;
#endif
    }
    [[unroll]] for (uint i = 0; i < TILES_M; i++) {
        SUMS units = SUMS(0);
        [[unroll]] for (uint depth = 0; depth < DEPTH; depth++)
            units = coopMatMulAdd(decoded_matrix(i, depth), ACTIVATIONS(UNITS_IN_ONE / 16), units);
        [[unroll]] for (uint j = 0; j < TILES_N; j++)
            [[unroll]] for (uint e = 0; e < units.length(); e++)
                sums[j * TILES_M + i][e] = fma(span_sums[j * TILES_M + i][e], units[e], sums[j * TILES_M + i][e]);
    }
}
#endif
