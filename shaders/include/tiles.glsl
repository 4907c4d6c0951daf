// How the tiled paths share out D. A workgroup owns BM rows of A, BN columns (rows of B) and one split of K,
// and walks it in steps of BK. B is f16, written by convert.comp. The planner's Tiling mirrors these rules.

layout(constant_id = 2) const uint BM = 64;
layout(constant_id = 3) const uint BN = 64;
layout(constant_id = 4) const uint BK = 32;  // divides 256
// With `narrow_tiles`, BN/2 and BN/4. A width that is switched off, or too small for the device, equals BN.
layout(constant_id = 5) const uint HALF_BN = 64;
layout(constant_id = 6) const uint QUARTER_BN = 64;
layout(constant_id = 7) const bool SOFTWARE = false;  // the device is a CPU

struct Tile { uint row, column, split, k_begin, k_end; };

#ifdef STACKED
uint column_of_tiles, readable_rows;

// A tile's columns are places, as stacks.glsl counts them. With `pad_n`, a tile reads on into the next matrix's rows.
Tile this_tile() {
    // lavapipe gives each thread one stretch of workgroups, so there the empty columns must not all come last.
    const uint index = workgroup_index(), rows = divide_up(m, BM);
    const Share share = SOFTWARE ? Share(index % columns, index / columns % rows, index / columns / rows) : this_share(rows);
    const uint k_begin = share.split * k_per_split & ~255u;
    if (k_begin >= k || !take_column(column_of_tiles = share.column, BN)) return Tile(0, 0, 0, k, k);
    readable_rows = b_rows > d_rows ? first_place + BN : n;
    return Tile(share.row * BM, first_place, share.split, k_begin, min(k_begin + k_per_split, k));
}
#define b_rows readable_rows
#else
// The order spreads the last column's tiles, which may be narrow, evenly over the cores. A GPU deals
// workgroups out one by one, so rows come first. lavapipe gives each thread one stretch, so columns do.
Tile this_tile() {
    const uint index = workgroup_index(), rows = divide_up(m, BM), columns = divide_up(n, BN);
    const uint split = index / (rows * columns);
    const uint k_begin = split * k_per_split & ~255u;  // the mask changes nothing, but tells the compiler
    const uint row = SOFTWARE ? index / columns % rows : index % rows;
    const uint column = SOFTWARE ? index % columns : index / rows % columns;
    return Tile(row * BM, column * BN, split, k_begin, min(k_begin + k_per_split, k));
}
#endif

#ifdef EXPERTS
#define D_ROW(place) d_row_in(column_of_tiles, BN, (place) - first_place)
#else
#define D_ROW(place) place
#endif

bool beyond_the_last(Tile tile) { return tile.k_begin >= k; }

// Whether the tile can take the fast path, with no bounds checks. `pad_n` acts here, through b_rows.
bool loads_in_bounds(Tile tile) {
    return tile.row + BM <= m && tile.column + BN <= b_rows && tile.k_end % BK == 0;
}

bool fits_in(Tile tile, uint narrow_width) { return narrow_width < BN && n - tile.column <= narrow_width; }

Output part_of_d(Tile tile) { return Output(advance(d_address, tile.split * part_stride * 4)); }
