// B in 8 bits, as quantise.comp writes it and the integer paths read it.
//
// The values are q8_1's: each 32 of a row share a scale, which takes the largest of them to 127. Their order is the
// one in which the lanes meet A. A run is the RUN_STEPS quads of a quarter that share one scale of A and one of B,
// so that their products can be added up as integers. A span of one row of B is SPAN_LINES lines of 16 bytes:
//
//   16 lines of quants    line 4 * i + quarter has that quarter's quads 4 * i to 4 * i + 3, run after run
//   lines of scales       line 4 * i + quarter has, for its runs 2 * i and 2 * i + 1, the scale and the sum of the run

// The host defines RUN_STEPS. A type whose quants are fractions defines what 1 stands for.
#ifndef QUANT_UNIT
#define QUANT_UNIT 1.0
#endif

const uint RUNS = STEPS / RUN_STEPS, QUANT_LINES = 16, SPAN_LINES = QUANT_LINES + 2 * RUNS;

// Where the two nibbles of a byte have different scales, two runs take turns.
uint step_of(uint run, uint quad) {
    const bool in_turns = quad_position(0, 1) - quad_position(0, 0) >= 32;
    return in_turns ? run / 2 * 2 * RUN_STEPS + 2 * quad + run % 2 : run * RUN_STEPS + quad;
}
