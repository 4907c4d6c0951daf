// The entry point of `fragment` with stream-K, which leaves no partial wave and needs no pass to add up parts.
//
// The spans of all the tiles are laid end to end, and each workgroup takes the next k_per_split / SPAN of them:
//
//   tile        |      0       |      1       |      2       |
//   workgroup   |    0    |    1    |    2    |    3    | 4  |
//
// Where several share a tile, each writes its part and counts itself in. The one that arrives last adds up all the
// parts in their own order, so the result does not depend on who that is, and nobody waits for anybody.
// It puts the counter back to zero, which is how the host must provide it at first.

// The members carry the qualifier, because glslang drops it from a block without a word.
layout(buffer_reference, buffer_reference_align = 4) restrict buffer Part { queuefamilycoherent float values[]; };
layout(buffer_reference, buffer_reference_align = 4) restrict buffer Counters { queuefamilycoherent uint arrived[]; };

// Each access to a part is coherent, so the barriers need only order them. If they also make writes available or
// visible, NVIDIA's compiler moves the weights that are loaded ahead from registers to memory.
const int BOTH_WAYS = gl_SemanticsAcquireRelease;

// A matrix of halves is loaded 16 bytes at a time, so a lone word must not push `indices` off a multiple of that.
#if SUM_BITS == 16
shared uvec4 arrivals;
#define arrived_before arrivals.x
#else
shared uint arrived_before;
#endif

// A narrow tile has many small parts, and would wait for memory once for each.
const uint PARTS_AT_ONCE = BM * BN <= 16 * THREADS ? 8 : BM * BN <= 32 * THREADS ? 4 : 1;

uint spans_in_a_tile() { return divide_up(k, SPAN); }
uint spans_in_a_share() { return k_per_split / SPAN; }

// Only the first and the last of a workgroup's tiles can be shared. A part lies as the lanes hold it.
Part part_of(uint workgroup, uint tile) {
    const uint part = 2 * workgroup + uint(workgroup * spans_in_a_share() < tile * spans_in_a_tile());
    return Part(advance(parts_address, 4 * (part * BM * BN + gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID)));
}

#define IN_TAIL(i, e) (BM * TILES_N * TN + (i * tail_sums[0].length() + e) * THREADS)

void write_part(Part part) {
    [[unroll]] for (uint i = 0; i < TILES_M * TILES_N; i++)
        [[unroll]] for (uint e = 0; e < sums[0].length(); e++)
            part.values[(i * sums[0].length() + e) * THREADS] = sums[i][e];
#ifdef TAILED
    [[unroll]] for (uint i = 0; i < TILES_M; i++)
        [[unroll]] for (uint e = 0; e < tail_sums[0].length(); e++) part.values[IN_TAIL(i, e)] = tail_sums[i][e];
#endif
}

// A part that is not wanted is read all the same, so that the loads of several need no branch between them.
void add_part(Part part, bool wanted) {
    [[unroll]] for (uint i = 0; i < TILES_M * TILES_N; i++) {
        [[unroll]] for (uint e = 0; e < sums[0].length(); e++) {
            const float value = part.values[(i * sums[0].length() + e) * THREADS];
            sums[i][e] += SUM(wanted ? value : 0);
        }
    }
#ifdef TAILED
    [[unroll]] for (uint i = 0; i < TILES_M; i++) {
        [[unroll]] for (uint e = 0; e < tail_sums[0].length(); e++) {
            const float value = part.values[IN_TAIL(i, e)];
            tail_sums[i][e] += SUM(wanted ? value : 0);
        }
    }
#endif
}

bool arrives_last(uint tile, uint others) {
    controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer, BOTH_WAYS);
    if (gl_LocalInvocationIndex == 0) {
        Counters counters = Counters(counters_address);
        arrived_before = atomicAdd(counters.arrived[tile], 1, gl_ScopeQueueFamily, gl_StorageSemanticsBuffer, BOTH_WAYS);
        if (arrived_before == others) counters.arrived[tile] = 0;
    }
    controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer | gl_StorageSemanticsShared, BOTH_WAYS);
    return arrived_before == others;
}

// Says whether this workgroup now holds the whole sums of the tile.
bool gather(uint tile) {
    const uint first = QUOTIENT(tile * spans_in_a_tile(), spans_in_a_share());
    const uint last = QUOTIENT((tile + 1) * spans_in_a_tile() - 1, spans_in_a_share());
    if (first == last) return true;
    write_part(part_of(workgroup_index(), tile));
    if (!arrives_last(tile, last - first)) return false;
    [[unroll]] for (uint i = 0; i < TILES_M * TILES_N; i++) sums[i] = SUMS(0);
#ifdef TAILED
    [[unroll]] for (uint i = 0; i < TILES_M; i++) tail_sums[i] = TAIL_SUMS(0);
#endif
    [[dont_unroll]] for (uint workgroup = first; workgroup <= last; workgroup += PARTS_AT_ONCE) {
        UNROLL_ON_GPU for (uint i = 0; i < PARTS_AT_ONCE; i++)
            add_part(part_of(min(workgroup + i, last), tile), workgroup + i <= last);
    }
    return true;
}

void main() {
    const uint columns = divide_up(n, BN), start = workgroup_index() * spans_in_a_share();
    const uint end = min(start + spans_in_a_share(), columns * divide_up(m, BM) * spans_in_a_tile());
    [[dont_unroll]] for (uint tile = QUOTIENT(start, spans_in_a_tile()); max(start, tile * spans_in_a_tile()) < end; tile++) {
        const uint tile_start = tile * spans_in_a_tile();
        first_row = QUOTIENT(tile, columns) * BM + gl_SubgroupID * TILES_M * TM;
        first_column = REMAINDER(tile, columns) * BN;
        span = max(start, tile_start) - tile_start;
        last_span = min(end - tile_start, spans_in_a_tile()) - 1;
        multiply();
        if (gather(tile)) store(0);
        barrier();  // the next tile writes shared memory from its start
    }
}
