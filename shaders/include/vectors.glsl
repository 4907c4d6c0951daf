// How `matvec` shares out its work. A workgroup takes some rows of A, and COLUMNS rows of B and of D.

#ifdef STACKED
// Nothing is grouped: for experts COLUMNS is 1, and each row of D reads its own expert.
uint row_group, first_d_row;
uvec2 own_b_address;

bool take_share(uint rows_in_a_group) {
    const uint row_groups = divide_up(m, rows_in_a_group);
    row_group = workgroup_index() % row_groups;
    first_d_row = workgroup_index() / row_groups * COLUMNS;
    if (first_d_row >= d_rows) return false;
#ifdef EXPERTS
    const uint matrix = RouteWords(routes_address).values[first_d_row / rows_together * ids_stride + first_d_row % rows_together];
#else
    const uint matrix = first_d_row / rows_together;
#endif
    take_matrix(matrix);
    own_b_address = advance(b_address, 4 * (first_d_row / sharing_b * k));
#ifdef ZEROES_SKIPPED
    // In a bundle, as in skip.comp.
    if (matrix >= matrices)
        for (uint i = gl_LocalInvocationIndex; i < rows_in_a_group; i += THREADS) {
            const uint row = row_group * rows_in_a_group + i;
            if (row < m) Output(d_address).values[first_d_row * m + row] = 0;
        }
#endif
    return matrix < matrices;
}

#define b_address own_b_address
#define ROW_GROUP row_group
#define D_ROW(column) (first_d_row + column)
#else
#define ROW_GROUP workgroup_index()
#define D_ROW(column) column
#endif
