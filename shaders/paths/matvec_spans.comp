// The `matvec` path for quantised types and few columns: no tiles and no conversion pass. B is f32, and so are
// the sums. Nothing is rounded to f16.
//
// Four threads share a span, as spans.glsl describes. A slice of the workgroup takes the same span of several
// rows, and reads its share of B from shared memory, where one read serves them all. Slices take turns along K.
// A is read and decoded once, for all COLUMNS of B.
#version 460
#extension GL_KHR_shader_subgroup_basic : require
#define SPANS
#include "operands.glsl"

layout(constant_id = 3) const uint COLUMNS = 1;
layout(constant_id = 4) const uint ROWS = 2;    // for each thread
layout(constant_id = 5) const uint SLICE = 32;  // threads: a power of two from 4 to 64
layout(constant_id = 6) const bool SLICE_IS_SUBGROUP = false;
layout(constant_id = 7) const bool PREFETCH = false;  // load the next span before multiplying this one
const uint ROW_LANES = SLICE / 4, SLICES = THREADS / SLICE, SUMS = ROWS * COLUMNS;
#include "vectors.glsl"

// A span of B has 64 quads. One is left out after every 8, so that the quarters read from different banks.
const uint PITCH = 72, TURNS = 64 / SLICE;
shared vec4 staged_b[COLUMNS * SLICES * PITCH];
shared float thread_sums[SUMS * THREADS];

BLOCK_LAYOUT(16) buffer FloatQuads { vec4 values[]; };
struct Quarter { Header header; Piece pieces[PIECES]; };

vec4 loaded_b[COLUMNS * TURNS];
Quarter loaded[ROWS], quarters[ROWS];
float sums[SUMS];

uint slice() { return SLICE_IS_SUBGROUP ? gl_SubgroupID : gl_LocalInvocationIndex / SLICE; }
uint lane() { return SLICE_IS_SUBGROUP ? gl_SubgroupInvocationID : gl_LocalInvocationIndex % SLICE; }
uint quarter() { return lane() % 4; }
uint row_of(uint r, uint row_lane) { return (ROW_GROUP * ROWS + r) * ROW_LANES + row_lane; }
uint padded(uint quad) { return quad + quad / 8; }
uint staged_span(uint column) { return (column * SLICES + slice()) * PITCH; }

// Subgroups that need not wait for each other hide each other's waits for memory.
void wait_for_slice() {
    if (SLICE_IS_SUBGROUP) subgroupBarrier();
    else barrier();
}

// Rows beyond m repeat the last one, and their sums are dropped. Spans beyond k do too, and meet zeros in B.
void load(uint span) {
    [[unroll]] for (uint r = 0; r < ROWS; r++) {
        const Span source = span_at(min(row_of(r, lane() / 4), m - 1), min(span, (k - 1) / SPAN));
        loaded[r].header = load_header(source, quarter());
        [[unroll]] for (uint piece = 0; piece < PIECES; piece++)
            loaded[r].pieces[piece] = load_piece(source, quarter(), piece);
    }
    [[unroll]] for (uint i = 0; i < COLUMNS * TURNS; i++) {
        const uint position = span * SPAN + 4 * (i % TURNS * SLICE + lane());
        loaded_b[i] = vec4(0);
        if (position < k) loaded_b[i] = FloatQuads(b_address).values[(i / TURNS * k + position) / 4];
    }
}

void take_step(uint step) {
    Quad quads[ROWS];
    [[unroll]] for (uint r = 0; r < ROWS; r++)
        quads[r] = decode_quad(quarters[r].header, quarters[r].pieces[step * PIECES / STEPS], quarter(), step);
    const uint place = padded(quad_position(quarter(), 0) / 4) + padded(quad_position(0, step) / 4);
    [[unroll]] for (uint column = 0; column < COLUMNS; column++) {
        const vec4 activations = staged_b[staged_span(column) + place];
        [[unroll]] for (uint r = 0; r < ROWS; r++) {
            // Scaling the product takes one multiply, where scaling the weights would take four.
            sums[column * ROWS + r] += quads[r].scale * dot(vec4(quads[r].quants), activations.QUAD_ORDER);
#ifdef HAS_MINIMUM
            sums[column * ROWS + r] -= quads[r].minimum * dot(vec4(1), activations);
#endif
        }
    }
}

void store() {
    [[unroll]] for (uint i = 0; i < SUMS; i++) thread_sums[i * THREADS + slice() * SLICE + lane()] = sums[i];
    barrier();
    for (uint index = gl_LocalInvocationIndex; index < SUMS * ROW_LANES; index += THREADS) {
        const uint i = index / ROW_LANES, row_lane = index % ROW_LANES, row = row_of(i % ROWS, row_lane);
        vec4 sum = vec4(0);
        UNROLL_ON_GPU for (uint from = 0; from < THREADS; from += SLICE)
            [[unroll]] for (uint e = 0; e < 4; e++) sum[e] += thread_sums[i * THREADS + from + 4 * row_lane + e];
        if (row < m)
            Output(d_address).values[D_ROW(i / ROWS) * m + row] = finished(sum.x + sum.y + sum.z + sum.w, D_ROW(i / ROWS), row);
    }
}

void main() {
#ifdef STACKED
    if (!take_share(ROWS * ROW_LANES)) return;
#else
    if (row_of(0, 0) >= m) return;
#endif
    if (PREFETCH) load(slice());
    load_codebook();
    if (CODEBOOK_WORDS > 0) barrier();
    [[unroll]] for (uint i = 0; i < SUMS; i++) sums[i] = 0;

    [[dont_unroll]] for (uint first = 0; first * SPAN < k; first += SLICES) {
        if (!PREFETCH) load(first + slice());
        [[unroll]] for (uint r = 0; r < ROWS; r++) quarters[r] = loaded[r];
        [[unroll]] for (uint i = 0; i < COLUMNS * TURNS; i++)
            staged_b[staged_span(i / TURNS) + padded(i % TURNS * SLICE + lane())] = loaded_b[i];
        if (PREFETCH && (first + SLICES) * SPAN < k) load(first + SLICES + slice());
        wait_for_slice();
        EACH_STEP(take_step);
        wait_for_slice();
    }
    store();
}
