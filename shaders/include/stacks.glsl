// Experts and heads: A is a stack of matrices, and each row of D belongs to one of them.
//
// D's rows are put in an order in which those of one matrix stand together. Heads have it already, and for experts
// group.comp finds it. A workgroup takes one matrix and a run of places in that order. It points `a_address` at
// the matrix and `n` at the end of the run, and from there on it is a plain matmul.

uvec2 a_address;
uint n, first_place;

// One matrix is under 4 GiB, but the stack need not be.
void take_matrix(uint matrix) {
#if defined(HAS_INT64) || defined(WHOLE_ADDRESSES)
    a_address = unpack32(pack64(stack_address) + uint64_t(matrix) * matrix_bytes);
#else
    uint high, low;
    umulExtended(matrix, matrix_bytes, high, low);
    a_address = advance(stack_address, low) + uvec2(0, high);
#endif
}

#ifdef EXPERTS
#include "routes.glsl"

// An expert's column of tiles. There are as many as the worst routing needs, so the last ones are often empty.
bool take_column(uint column, uint width) {
    const uvec4 entry = Columns(routes_address).entries[column];
    take_matrix(entry.x);
    first_place = entry.y;
    n = entry.y + entry.z;
    return entry.z > 0;
}

// It is junk beyond the column's last row.
uint d_row_in(uint column, uint width, uint index) {
    return RouteWords(routes_address).values[listed_at(columns, column, width) + index];
}
#else
bool take_column(uint column, uint width) {
    const uint of_a_matrix = divide_up(rows_together, width), matrix = column / of_a_matrix;
    take_matrix(matrix);
    first_place = matrix * rows_together + column % of_a_matrix * width;
    n = min(first_place + width, (matrix + 1) * rows_together);
    return true;
}
#endif

struct Share { uint column, row, split; };  // counted in tiles

// Workgroups go down a band of columns before they start the next. Those that run together then share both their
// rows of A and their rows of B, and the empty columns come last. The split is past the last for an overshoot.
Share this_share(uint rows) {
    const uint BAND = 8, splits = divide_up(k, k_per_split), in_a_band = BAND * rows * splits;
    const uint first = workgroup_index() / in_a_band * BAND, index = workgroup_index() % in_a_band;
    if (first >= columns) return Share(0, 0, splits);
    const uint band = min(BAND, columns - first);
    return Share(first + index % band, index / band % rows, index / band / rows);
}
