// Finds out which lane holds which element of a cooperative A matrix, which the specification leaves open.
// One subgroup loads a matrix whose elements are their own indices, and each lane writes out what it got.
#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#include "launch.glsl"

layout(constant_id = 1) const uint TM = 16;
layout(constant_id = 2) const uint TK = 16;

layout(buffer_reference, buffer_reference_align = 4) restrict writeonly buffer Found { uint indices[]; };
layout(push_constant) uniform Probe { uvec2 found; };  // TM * TK entries for each lane

shared float16_t indices[TM * TK];

void main() {
    for (uint i = gl_LocalInvocationIndex; i < TM * TK; i += THREADS) indices[i] = float16_t(i);
    barrier();
    coopmat<float16_t, gl_ScopeSubgroup, TM, TK, gl_MatrixUseA> matrix;
    coopMatLoad(matrix, indices, 0, TK, gl_CooperativeMatrixLayoutRowMajor);
    for (uint e = 0; e < matrix.length(); e++)
        Found(found).indices[gl_SubgroupInvocationID * TM * TK + e] = uint(matrix[e]);
}
