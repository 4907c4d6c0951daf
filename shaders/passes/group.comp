// Groups the rows of D by their experts, and cuts each expert's into columns of tiles: see routes.glsl.
//
// One workgroup does it all, with a counter for each expert. The order within an expert is left to chance, which
// changes no result: a row's sums are the same wherever in a tile it stands.
#version 460
#extension GL_KHR_memory_scope_semantics : require
#include "launch.glsl"
#define ROUTES_ACCESS writeonly
#include "routes.glsl"

layout(buffer_reference, buffer_reference_align = 4) restrict readonly buffer Ids { uint values[]; };

layout(push_constant) uniform Grouping {
    uvec2 ids_address, routes_address;
    uint d_rows, used, ids_stride, experts, width, columns;
    START_OF_PIECE
};

layout(constant_id = 1) const uint MOST_EXPERTS = 256;
const uint AT_ONCE = 4;  // ids that a thread loads before it waits for any

shared uint counts[MOST_EXPERTS], first_columns[MOST_EXPERTS], first_places[MOST_EXPERTS];
shared uint columns_taken, places_taken;

// A plain atomicAdd has the device's scope, which is a feature that it may lack.
#define ADD(counter, value) atomicAdd(counter, value, gl_ScopeWorkgroup, gl_StorageSemanticsNone, gl_SemanticsRelaxed)

// A negative id is a large one here.
uvec4 ids_from(uint first) {
    uvec4 ids;
    uvec4 rows = min(first + uvec4(0, 1, 2, 3) * THREADS, d_rows - 1);
    [[dont_flatten]] if (ids_stride != used) rows += rows / used * (ids_stride - used);
    [[unroll]] for (uint i = 0; i < AT_ONCE; i++) ids[i] = Ids(ids_address).values[rows[i]];
    return ids;
}

void count() {
    for (uint first = gl_LocalInvocationIndex; first < d_rows; first += AT_ONCE * THREADS) {
        const uvec4 ids = ids_from(first);
        [[unroll]] for (uint i = 0; i < AT_ONCE; i++)
            if (first + i * THREADS < d_rows && ids[i] < experts) ADD(counts[ids[i]], 1);
    }
}

void cut_into_columns() {
    for (uint expert = gl_LocalInvocationIndex; expert < experts; expert += THREADS) {
        const uint rows = counts[expert];
        uint column = first_columns[expert] = ADD(columns_taken, divide_up(rows, width));
        const uint place = first_places[expert] = ADD(places_taken, rows);
        for (uint done = 0; done < rows; done += width)
            Columns(routes_address).entries[column++] = uvec4(expert, place + done, min(width, rows - done), 0);
        counts[expert] = 0;
    }
}

void list_rows() {
    for (uint first = gl_LocalInvocationIndex; first < d_rows; first += AT_ONCE * THREADS) {
        const uvec4 ids = ids_from(first);
        [[unroll]] for (uint i = 0; i < AT_ONCE; i++) {
            const uint row = first + i * THREADS, expert = ids[i];
            if (row >= d_rows) continue;
            uint place = NOWHERE;
            if (expert < experts) {
                const uint rank = ADD(counts[expert], 1);
                RouteWords(routes_address).values[listed_at(columns, first_columns[expert], width) + rank] = row;
                place = first_places[expert] + rank;
            }
            RouteWords(routes_address).values[places_at(columns, width) + row] = place;
        }
    }
}

void main() {
    for (uint expert = gl_LocalInvocationIndex; expert < experts; expert += THREADS) counts[expert] = 0;
    if (gl_LocalInvocationIndex == 0) columns_taken = places_taken = 0;
    barrier();
    count();
    barrier();
    cut_into_columns();
    barrier();
    for (uint column = columns_taken + gl_LocalInvocationIndex; column < columns; column += THREADS)
        Columns(routes_address).entries[column] = uvec4(0);
    list_rows();
}
