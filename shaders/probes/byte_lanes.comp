// As lanes.comp, for int8 matrices and their sums. A byte cannot hold every index, so A is loaded twice: once with
// each element's row, and once with its column.
#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#include "launch.glsl"

layout(constant_id = 1) const uint TM = 16;
layout(constant_id = 2) const uint TK = 32;
layout(constant_id = 3) const uint TN = 8;

layout(buffer_reference, buffer_reference_align = 4) restrict writeonly buffer Found { uint indices[]; };
layout(push_constant) uniform Probe { uvec2 found; };  // TM * TK entries for each lane's A, then as many for its sums

shared uint rows[TM * TK / 4], columns[TM * TK / 4];
shared int indices[TM * TN];

void main() {
    for (uint word = gl_LocalInvocationIndex; word < TM * TK / 4; word += THREADS) {
        rows[word] = 4 * word / TK * 0x01010101u;
        columns[word] = 4 * word % TK * 0x01010101u + 0x03020100u;
    }
    for (uint i = gl_LocalInvocationIndex; i < TM * TN; i += THREADS) indices[i] = int(i);
    barrier();
    coopmat<int8_t, gl_ScopeSubgroup, TM, TK, gl_MatrixUseA> row, column;
    coopMatLoad(row, rows, 0, TK / 4, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(column, columns, 0, TK / 4, gl_CooperativeMatrixLayoutRowMajor);
    coopmat<int32_t, gl_ScopeSubgroup, TM, TN, gl_MatrixUseAccumulator> sums;
    coopMatLoad(sums, indices, 0, TN, gl_CooperativeMatrixLayoutRowMajor);
    for (uint e = 0; e < row.length(); e++)
        Found(found).indices[gl_SubgroupInvocationID * TM * TK + e] = uint(row[e]) * TK + uint(column[e]);
    for (uint e = 0; e < sums.length(); e++)
        Found(found).indices[(THREADS + gl_SubgroupInvocationID) * TM * TK + e] = uint(sums[e]);
}
