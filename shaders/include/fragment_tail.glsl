// The last matrix along n of a TAILED tile, which is narrower than the others.
// A wide matrix of B loads as quickly as a narrow one, so 72 columns take five loads a step, and not nine.

#define TAIL_SUMS coopmat<SUM, gl_ScopeSubgroup, TM, TAIL_N, gl_MatrixUseAccumulator>

coopmat<float16_t, gl_ScopeSubgroup, TK, TAIL_N, gl_MatrixUseB> tail_activations[DEPTH];
TAIL_SUMS tail_sums[TILES_M];
