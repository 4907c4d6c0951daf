// B in the order in which the lanes of `fragment` meet A's weights, as f16.
//
// A step of a span has 16 values, four from each quarter. Which column of the matrices each one lands in
// depends on the device, and is found by lanes.comp.

// For each of the 16 columns, a nibble: 4 * quarter + the place in that quarter's decoded quad.
layout(constant_id = 3) const uint LOW_COLUMNS = 0x76543210u;
layout(constant_id = 4) const uint HIGH_COLUMNS = 0xFEDCBA98u;

const uint SPAN_WORDS = SPAN / 8;  // a word is 16 bytes: 8 values

// Where the two words of a step lie in a row of shared memory, which has one to spare. Eight lanes store at once, so
// every second four steps start on an odd word, and fill the banks that the others leave.
#define SKEWED_WORD(step, steps) ((step) % 4 * 2 + (step) / 8 * 8 + (step) / 4 % 2 * ((steps) + 1))

BLOCK_LAYOUT(16) buffer FloatQuads { vec4 values[]; };
BLOCK_LAYOUT(4) buffer Floats { float values[]; };

#if defined(GATED) || defined(NORMED)
#define HAS_FACTORS
struct Step { vec4 quads[4], factors[4]; };

vec4 factors_in(uint row, uint position) {
    const uint at = row * k + position;
    if (WHOLE_SPANS) return FloatQuads(factors_address).values[at / 4];
    vec4 factors = vec4(0);
    [[unroll]] for (uint e = 0; e < 4; e++)
        if (position + e < k) factors[e] = Floats(factors_address).values[at + e];
    return factors;
}

vec4 factors_for(uint column, uint position) {
#ifdef GATED
    const vec4 gates = factors_in(column, position);
    return silu(gates);
#else
    return factors_in(0, position);
#endif
}

#define QUAD_OF(step, quarter) (step.quads[quarter] * step.factors[quarter])
#else
struct Step { vec4 quads[4]; };
#define QUAD_OF(step, quarter) step.quads[quarter]
#endif

// Zeros beyond k.
Step load_step(uint column, uint span, uint step) {
    Step loaded;
#ifdef STEERED
    // One address serves all four loads.
    FloatQuads first = FloatQuads(advance(b_address, 4 * (column * k + span * SPAN + quad_position(0, step))));
#endif
    [[unroll]] for (uint quarter = 0; quarter < 4; quarter++) {
        const uint position = span * SPAN + quad_position(quarter, step), at = column * k + position;
        loaded.quads[quarter] = vec4(0);
#ifdef STEERED
        if (WHOLE_SPANS) loaded.quads[quarter] = first.values[quad_position(quarter, 0) / 4];
#else
        if (WHOLE_SPANS) loaded.quads[quarter] = FloatQuads(b_address).values[at / 4];
#endif
        else [[unroll]] for (uint e = 0; e < 4; e++)
            if (position + e < k) loaded.quads[quarter][e] = Floats(b_address).values[at + e];
#ifdef HAS_FACTORS
        loaded.factors[quarter] = factors_for(column, position);
#endif
    }
    return loaded;
}

// Word 0 or 1 of a step.
uvec4 reordered(Step step, uint word) {
    float values[8];
    [[unroll]] for (uint column = 0; column < 8; column++) {
        const uint source = (word == 0 ? LOW_COLUMNS : HIGH_COLUMNS) >> 4 * column & 15;
        const vec4 quad = QUAD_OF(step, source / 4).QUAD_ORDER;
        values[column] = quad[source % 4];
    }
    uvec4 halves;
    [[unroll]] for (uint e = 0; e < 4; e++) halves[e] = packHalf2x16(vec2(values[2 * e], values[2 * e + 1]));
    return halves;
}
