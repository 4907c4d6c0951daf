// The entry point of the paths that stage tiles in shared memory, and the staging itself.
#include "weight_runs.glsl"

// The path defines these four.
void multiply(Tile tile, uint width, bool clamped);
void store(Tile tile);
void put_a(uint row, uint run, Run weights);
void put_b(uint column, uint run, uvec4 halves);

layout(buffer_reference, buffer_reference_align = 16) restrict readonly buffer Activations { uvec4 runs[]; };

const uint RUNS = BK / 8;  // in one row of a staged tile

// True at compile time for the columns that no width leaves out: without `narrow_tiles`, all of them.
bool within(uint column, uint width) { return column < QUARTER_BN && column < HALF_BN || column < width; }

// Called with a constant `clamped`, so that the fast path holds no bounds check.
void stage_with(Tile tile, uint step, uint width, bool clamped) {
    [[unroll]] for (uint first = 0; first < BM * RUNS; first += THREADS) {
        const uint slot = first + gl_LocalInvocationIndex, row = slot / RUNS, run = slot % RUNS;
        if (first + THREADS > BM * RUNS && row >= BM) continue;
        Run weights;
        if (clamped) weights = load_run_clamped(tile.row + row, step + 8 * run);
        else weights = load_run(tile.row + row, step + 8 * run);
        put_a(row, run, weights);
    }
    [[unroll]] for (uint first = 0; first < BN * RUNS; first += THREADS) {
        const uint slot = first + gl_LocalInvocationIndex, column = slot / RUNS, run = slot % RUNS;
        if (first + THREADS > BN * RUNS && column >= BN || !within(first / RUNS, width)) continue;
        uvec4 halves = uvec4(0);  // convert.comp has filled the last run of a row with zeros
        if (!clamped || tile.column + column < b_rows && step + 8 * run < k)
            halves = Activations(b_address).runs[(tile.column + column) * (b_stride / 8) + step / 8 + run];
        put_b(column, run, halves);
    }
}

void stage(Tile tile, uint step, uint width, bool clamped) {
    if (clamped) stage_with(tile, step, BN, true);
    else stage_with(tile, step, width, false);
}

void main() {
    const Tile tile = this_tile();
    if (beyond_the_last(tile)) return;
    load_codebook();
    const bool clamped = !loads_in_bounds(tile);
    const uint width = clamped ? BN : fits_in(tile, QUARTER_BN) ? QUARTER_BN : fits_in(tile, HALF_BN) ? HALF_BN : BN;
    // Called with constants, multiply() becomes a loop for each case, with no branch inside: a fifth less
    // time on an H100. lavapipe would compile those for half a minute, so it gets one loop that branches.
    if (SOFTWARE) multiply(tile, width, clamped);
    else if (clamped) multiply(tile, BN, true);
    else if (width == BN) multiply(tile, BN, false);
    else if (width == HALF_BN) multiply(tile, HALF_BN, false);
    else multiply(tile, QUARTER_BN, false);
    store(tile);
}
