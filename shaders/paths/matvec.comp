// The `matvec` path, for n <= 8: no tiles and no conversion pass. B is f32, and so are the sums.
//
// A workgroup owns ROWS rows of A and all COLUMNS of B. Its threads take turns along K, a few
// consecutive values each, and add their sums at the end. It takes any type, but where matvec_spans.comp
// fits, that is faster.
#version 460
#extension GL_KHR_shader_subgroup_arithmetic : require
#include "operands.glsl"
#include "weight_runs.glsl"

layout(constant_id = 2) const uint ROWS = 1;
layout(constant_id = 3) const uint COLUMNS = 1;
layout(constant_id = 4) const uint MAX_SUBGROUPS = 16;
layout(constant_id = 5) const bool B_ALIGNED = true;  // k is a multiple of 4
layout(constant_id = 6) const bool PAIRED_LOADS = false;
layout(constant_id = 7) const uint UNROLLED_ROUNDS = 1;
#include "vectors.glsl"

layout(buffer_reference, buffer_reference_align = 4) restrict readonly buffer Singles { float values[]; };
layout(buffer_reference, buffer_reference_align = 8) restrict readonly buffer Pairs { vec2 values[]; };
layout(buffer_reference, buffer_reference_align = 16) restrict readonly buffer Quads { vec4 values[]; };

shared float subgroup_sums[MAX_SUBGROUPS * ROWS * COLUMNS];
float sums[ROWS * COLUMNS];

vec4 four_singles(Singles source, uint at) {
    return vec4(source.values[at], source.values[at + 1], source.values[at + 2], source.values[at + 3]);
}

#ifdef STORED_AS_FLOATS
const uint QUADS = 1;  // that a thread takes in one turn
void load_weights(uint row, uint position, out vec4 weights[QUADS]) {
    const uint at = row * a_stride + position;
    // `paired_loads`: the planner allows it only where A's offset and stride are even.
    if (PAIRED_LOADS) weights[0] = vec4(Pairs(a_address).values[at / 2], Pairs(a_address).values[at / 2 + 1]);
    else weights[0] = four_singles(Singles(a_address), at);
}
#elif defined(SHORT_TURNS)
const uint QUADS = 1;
layout(buffer_reference, buffer_reference_align = 8) restrict readonly buffer Words { uvec2 values[]; };
void load_weights(uint row, uint position, out vec4 weights[QUADS]) {
    const uvec2 halves = Words(a_address).values[(row * a_stride + position) / 4];
    weights[0] = vec4(TWO_VALUES(halves.x), TWO_VALUES(halves.y));
}
#else
const uint QUADS = 2;
layout(buffer_reference, buffer_reference_align = 16) restrict readonly buffer Words { uvec4 values[]; };
void load_weights(uint row, uint position, out vec4 weights[QUADS]) {
#ifdef TWO_VALUES
    if (A_ALIGNED) {
        const uvec4 halves = Words(a_address).values[(row * a_stride + position) / 8];
        weights[0] = vec4(TWO_VALUES(halves.x), TWO_VALUES(halves.y));
        weights[1] = vec4(TWO_VALUES(halves.z), TWO_VALUES(halves.w));
        return;
    }
#endif
    const Run run = load_run(row, position);
    [[unroll]] for (uint e = 0; e < 8; e++) weights[e / 4][e % 4] = run.weights[e];
}
#endif

const uint TURN = 4 * QUADS, ROUND = TURN * THREADS;

// The last workgroup repeats row m - 1 instead of branching in its loop, and drops those sums.
uint row_of(uint r) { return min(ROW_GROUP * ROWS + r, m - 1); }

void take_turn(uint position) {
    vec4 weights[ROWS][QUADS];
    [[unroll]] for (uint r = 0; r < ROWS; r++) load_weights(row_of(r), position, weights[r]);
    [[unroll]] for (uint column = 0; column < COLUMNS; column++) {
        [[unroll]] for (uint quad = 0; quad < QUADS; quad++) {
            const uint at = column * k + position + 4 * quad;
            vec4 activations;
            if (B_ALIGNED) activations = Quads(b_address).values[at / 4];
            else activations = four_singles(Singles(b_address), at);
            [[unroll]] for (uint r = 0; r < ROWS; r++) sums[column * ROWS + r] += dot(weights[r][quad], activations);
        }
    }
}

// Only an unquantised row can end inside a turn.
void take_tail() {
    for (uint position = k - k % TURN + gl_LocalInvocationIndex; position < k; position += THREADS)
        [[unroll]] for (uint column = 0; column < COLUMNS; column++)
            [[unroll]] for (uint r = 0; r < ROWS; r++)
                sums[column * ROWS + r] +=
                    decode(block_at(row_of(r), position), 0) * Singles(b_address).values[column * k + position];
}

void main() {
#ifdef STACKED
    if (!take_share(ROWS)) return;
#else
    if (workgroup_index() * ROWS >= m) return;
#endif
    load_codebook();
    [[unroll]] for (uint i = 0; i < ROWS * COLUMNS; i++) sums[i] = 0;

    uint position = gl_LocalInvocationIndex * TURN;
    if (UNROLLED_ROUNDS > 1)
        for (; position + (UNROLLED_ROUNDS - 1) * ROUND + TURN <= k; position += UNROLLED_ROUNDS * ROUND)
            [[unroll]] for (uint round = 0; round < UNROLLED_ROUNDS; round++) take_turn(position + round * ROUND);
    for (; position + TURN <= k; position += ROUND) take_turn(position);
    if (BLOCK_SIZE == 1) take_tail();

    [[unroll]] for (uint i = 0; i < ROWS * COLUMNS; i++) {
        const float sum = subgroupAdd(sums[i]);
        if (subgroupElect()) subgroup_sums[gl_SubgroupID * ROWS * COLUMNS + i] = sum;
    }
    barrier();
    for (uint i = gl_LocalInvocationIndex; i < ROWS * COLUMNS; i += THREADS) {
        float sum = 0;
        for (uint subgroup = 0; subgroup < gl_NumSubgroups; subgroup++) sum += subgroup_sums[subgroup * ROWS * COLUMNS + i];
        const uint row = ROW_GROUP * ROWS + i % ROWS;
        if (row < m) Output(d_address).values[D_ROW(i / ROWS) * m + row] = finished(sum, D_ROW(i / ROWS), row);
    }
}
