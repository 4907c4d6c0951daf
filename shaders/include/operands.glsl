// The operands of D = B * A^T, the same for every path. A is m x k weights, B is n x k, D is n x m.
//
// The host defines:
//   BLOCK_SIZE, BLOCK_BYTES   elements and bytes in one block of A; the size is 1 if A is unquantised
//   CODEBOOK_WORDS            the size of the type's codebook, or 0
//   PAIR_DECODE               the `pair_decode` switch
//   WEIGHT_BITS, SUM_BITS     16 or 32, for decoded weights and for sums. With 32, no f16 arithmetic is needed
//   STACKED, EXPERTS          the first for heads, and both for experts: see stacks.glsl
//   STEERED                   for `fragment`: hold loads where they are written. Not every kernel gains by it
//   DOUBLE_BUFFERED           with STEERED: a whole span of A is loaded while the one before is multiplied
//   PHASED                    with STEERED: each stage loads the pieces of A that the next will decode
//   TEAMED                    for `fragment`: the splits of K add up their own parts. See fragment_teams.glsl
//   SPLIT                     for fragment_swept.comp: several workgroups share K. See fragment_meetings.glsl
//   TAILED                    for `fragment`: a narrower matrix ends the tile. See fragment_tail.glsl
//   FUSED                     for a bundle: what follows the matmul in a graph is done as D is written
//   GATED                     for a bundle: B is multiplied by the SiLU of a gate as it is rounded. See reordering.glsl
//   NORMED                    for a bundle: likewise by the weights of a norm. See normalise.comp
//   PAIRED                    for a bundle's `fragment`: half of the m rows are a gate's. See fragment_weights.glsl
// and supplies type.glsl, which includes one file of types/. A shader that defines SPANS gets the decoders
// of spans.glsl from it, and any other those of decoding.glsl.
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#include "launch.glsl"

#if defined(STREAMED) || defined(TEAMED)
#define SHARES_TILES  // and adds up their parts with no further pass
#endif

#ifdef FUSED
#define FUSED_ADDRESSES uvec2 first_fused, second_fused;  // either may be 0
#else
#define FUSED_ADDRESSES
#endif

#if defined(GATED) || defined(NORMED) || defined(PAIRED)
#define FACTORS_ADDRESS uvec2 factors_address;  // of the gate, the norm's weights, or the gate's A
#define silu(gates) ((gates) / (1 + exp(-(gates))))
#else
#define FACTORS_ADDRESS
#endif

layout(push_constant) uniform Operands {
#ifdef STACKED
    uvec2 stack_address, b_address, d_address, codebook_address;
#ifdef EXPERTS
    uvec2 routes_address;  // for `matvec`, which groups nothing, these are the ids themselves
#endif
    FUSED_ADDRESSES
    uint m, d_rows, k;
#else
#ifdef PAIRED
    uvec2 up_address, b_address, d_address, codebook_address;
#else
    uvec2 a_address, b_address, d_address, codebook_address;
#endif
#ifdef SHARES_TILES
    uvec2 parts_address, counters_address;
#elif defined(SPLIT)
    uvec2 counters_address;
#endif
    FUSED_ADDRESSES
    FACTORS_ADDRESS
    uint m, n, k;
#endif
    uint a_stride;     // in blocks
    uint b_stride;     // in elements
    uint b_rows;       // rows of B that may be read: n, or with `pad_n`, n rounded up to the tile
    uint k_per_split;  // a multiple of 256
    uint part_stride;  // elements from one split's partial D to the next
#ifdef STACKED
    uint matrices, matrix_bytes;  // the bytes are from one to the next
    uint columns;                 // of tiles, for all the matrices together
    uint rows_together;           // of D: those of one matrix of heads, or those of one token with experts
    uint sharing_b;               // rows of D for each row of B
    uint ids_stride;
#endif
#ifdef SWEPT
    uint rows_apart;  // from one of a workgroup's rounds to its next
#endif
#ifdef NORMED
    float epsilon;
#endif
    START_OF_PIECE
};

#ifdef STACKED
#include "stacks.glsl"
#elif defined(PAIRED)
uvec2 a_address;
#endif

// Every row of an unquantised A starts on a multiple of 16 bytes.
layout(constant_id = 1) const bool A_ALIGNED = true;

#if WEIGHT_BITS == 16
#define WEIGHT float16_t
#define WEIGHT2 f16vec2
#else
#define WEIGHT float
#define WEIGHT2 vec2
#endif

#if SUM_BITS == 16
#define SUM float16_t
#else
#define SUM float
#endif

layout(buffer_reference, buffer_reference_align = 16) restrict writeonly buffer Output { float values[]; };

#ifdef FUSED
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Terms { float values[]; };

// Experts get their own biases, and then a scale for each row of D. A plain matmul gets two matrices like D added.
float finished(float sum, uint d_row, uint row) {
#ifdef EXPERTS
    const uint expert = RouteWords(routes_address).values[d_row / rows_together * ids_stride + d_row % rows_together];
    if (first_fused != uvec2(0)) sum += Terms(first_fused).values[expert * m + row];
    if (second_fused != uvec2(0)) sum *= Terms(second_fused).values[d_row];
#else
    if (first_fused != uvec2(0)) sum += Terms(first_fused).values[d_row * m + row];
    if (second_fused != uvec2(0)) sum += Terms(second_fused).values[d_row * m + row];
#endif
    return sum;
}
#else
#define finished(sum, d_row, row) sum
#endif

#include "decoding.glsl"
#ifdef SPANS
#include "spans.glsl"
#endif
#include "type.glsl"
