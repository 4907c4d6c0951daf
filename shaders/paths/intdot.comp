// The `intdot` path: packed dot products of four bytes, on a B that quantise.comp has put in 8 bits.
// A's quants are used as they are, and a run's products are added up as integers before any scale is applied.
// integer_tiles.glsl has the loop. COLUMNS is at most 16.
#version 460
#extension GL_EXT_integer_dot_product : require
#extension GL_KHR_shader_subgroup_basic : require
#define SPANS
#include "operands.glsl"
#include "runs.glsl"
#include "integer_shape.glsl"

const uint ROW_LANES = SLICE / 4, SHARERS = 1, ROUND = COLUMNS < 4 ? COLUMNS : 4;
#include "integer_tiles.glsl"

shared uvec4 staged_quants[SLICES * COLUMNS * QUANT_LINES];

uint quarter() { return lane() % 4; }
uint row_lane() { return lane() / 4; }
uint own_column(uint index) { return index; }
uint quants_at(uint column) { return (slice() * COLUMNS + column) * QUANT_LINES; }

void clear_staging() {}
void put_quants(uint column, uint line, uvec4 words) { staged_quants[quants_at(column) + line] = words; }

uint current_run;

void multiply_column(uint column) {
    if (column >= COLUMNS) return;
    int products[ROWS];
    [[unroll]] for (uint r = 0; r < ROWS; r++) products[r] = 0;
    [[unroll]] for (uint quad = 0; quad < RUN_STEPS; quad++) {
        const uint place = current_run * RUN_STEPS + quad;
        const uvec4 line = staged_quants[quants_at(column) + place / 4 * 4 + quarter()];
        [[unroll]] for (uint r = 0; r < ROWS; r++)
            products[r] += dotPacked4x8EXT(int(quants[r * RUN_STEPS + quad]), int(line[place % 4]));
    }
    [[unroll]] for (uint r = 0; r < ROWS; r++) add_product(current_run, column, r, products[r]);
}

void multiply_run(uint run) {
    current_run = run;
    EACH_STEP(multiply_column);
}
