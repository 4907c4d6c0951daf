// Adds the partial results of a split K, always in the same order. One thread writes 4 outputs.
// Each part starts on a multiple of 4 elements; D itself may end anywhere.
#version 460
#include "launch.glsl"

layout(buffer_reference, buffer_reference_align = 16) restrict readonly buffer Parts { vec4 values[]; };
layout(buffer_reference, buffer_reference_align = 16) restrict writeonly buffer Quads { vec4 values[]; };
layout(buffer_reference, buffer_reference_align = 4) restrict writeonly buffer Singles { float values[]; };

#ifdef FUSED
// A bundle adds up to two matrices like D. Either address may be 0, or that of D.
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Terms { float values[]; };
layout(push_constant) uniform Reduction { uvec2 parts, d, first_fused, second_fused; uint outputs, splits; };

vec4 terms_of(uvec2 address, uint quad) {
    vec4 terms = vec4(0);
    if (address == uvec2(0)) return terms;
    [[unroll]] for (uint e = 0; e < 4; e++) terms[e] = Terms(address).values[min(4 * quad + e, outputs - 1)];
    return terms;
}
#else
layout(push_constant) uniform Reduction { uvec2 parts, d; uint outputs, splits; START_OF_PIECE };
#endif

#ifdef QUICK_START
layout(constant_id = 1) const uint AT_ONCE = 8;
#endif

void main() {
    const uint quad = workgroup_index() * THREADS + gl_LocalInvocationIndex, quads = divide_up(outputs, 4);
    if (quad >= quads) return;
#ifdef FUSED
    const vec4 first = terms_of(first_fused, quad), second = terms_of(second_fused, quad);
#endif
    vec4 sum = vec4(0);
#ifdef QUICK_START
    // With no branch between them, these loads wait for memory together.
    [[dont_unroll]] for (uint start = 0; start < splits; start += AT_ONCE) {
        vec4 loaded[AT_ONCE];
        [[unroll]] for (uint i = 0; i < AT_ONCE; i++)
            loaded[i] = Parts(parts).values[min(start + i, splits - 1) * quads + quad];
        [[unroll]] for (uint i = 0; i < AT_ONCE; i++) sum += mix(vec4(0), loaded[i], bvec4(start + i < splits));
    }
#else
    for (uint split = 0; split < splits; split++) sum += Parts(parts).values[split * quads + quad];
#endif
#ifdef FUSED
    sum = sum + first + second;
#endif
    if (4 * quad + 4 <= outputs) Quads(d).values[quad] = sum;
    else for (uint e = 0; e < outputs % 4; e++) Singles(d).values[4 * quad + e] = sum[e];
}
