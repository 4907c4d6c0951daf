// The entry point of `fragment` with teams. The workgroups that split a tile's K are a team, and they add up their
// parts themselves, a share each, so that no pass has to:
//
//                     share 0   share 1   share 2     of the tile's outputs
//   member 0's part  |    a    |    b    |    c    |
//   member 1's part  |    d    |    e    |    f    |
//   member 2's part  |    g    |    h    |    i    |
//   D                | a+d+g   | b+e+h   | c+f+i   |  by member 0, member 1 and member 2
//
// Each member writes its part and counts itself in. If all have started, it waits a while for the rest to arrive.
// If they have not, or it tires of waiting, it leaves its share to whichever arrives last. So nobody waits for a
// workgroup that may not have started, nor needs another to make progress. Whoever adds up a share does it in the
// same order, so the result does not depend on who that is.

layout(constant_id = 23) const uint MEMBERS = 2;      // at most 16
layout(constant_id = 24) const uint MOST_POLLS = 32;  // each is a trip to the cache that the cores share
#include "fragment_parts.glsl"

// A team's state is one word: a bit for each share that has been left to the last, and three counts of its members.
// The host provides it as zero, and the last member to be done with it puts that back.
layout(buffer_reference, buffer_reference_align = 4) restrict buffer Team { queuefamilycoherent uint state; };
const uint STARTED = 1 << 16, ARRIVED = 1 << 21, DONE = 1 << 26;
const uint TEAM_BYTES = 128;  // so that each has a line of the cache to poll

shared uint own_shares;

uint count_in(uint state, uint of) { return state / of % 32; }

// Gives a bit for each share that falls to this member.
uint arrive(Team team, uint own) {
    uint state = atomicAdd(team.state, ARRIVED, gl_ScopeQueueFamily, gl_StorageSemanticsBuffer, gl_SemanticsRelease);
    if (count_in(state, ARRIVED) == MEMBERS - 1) return own | state % STARTED;
    // Were the count a constant, NVIDIA would write out every poll.
    [[dont_unroll]] for (uint left = count_in(state, STARTED) == MEMBERS ? MOST_POLLS : 0; left > 0; left--)
        if (count_in(atomicLoad(team.state, gl_ScopeQueueFamily, 0, 0), ARRIVED) == MEMBERS) return own;
    // The last may have arrived meanwhile, and then it has not seen this bit.
    return count_in(atomicOr(team.state, own, gl_ScopeQueueFamily, 0, 0), ARRIVED) == MEMBERS ? own : 0;
}

void leave(Team team) {
    if (gl_LocalInvocationIndex != 0) return;
    const uint state = atomicAdd(team.state, DONE, gl_ScopeQueueFamily, 0, 0);
    if (count_in(state, DONE) == MEMBERS - 1) atomicStore(team.state, 0u, gl_ScopeQueueFamily, 0, 0);
}

// Each access to a part is coherent, so the barriers need only order them. fragment_streams.glsl says why that matters.
void add_up(Team team, uint tile, uint member) {
    write_part(tile * MEMBERS + member);
    controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
    if (gl_LocalInvocationIndex == 0) {
        own_shares = arrive(team, 1 << member);
#ifndef LOADS_IN_ORDER
        // Vulkan asks for this fence, and the host leaves it out on NVIDIA alone, where it takes 0.4 microseconds.
        // A coherent load there never hits the core's own cache, and none starts before the barrier below.
        memoryBarrier(gl_ScopeQueueFamily, gl_StorageSemanticsBuffer, gl_SemanticsAcquire);
#endif
    }
    find_indices();
    controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer | gl_StorageSemanticsShared,
                   gl_SemanticsAcquireRelease);
    const uint shares = own_shares;
    if (shares == 0) leave(team);
    [[dont_unroll]] for (uint left = shares; left != 0; left &= left - 1) {
        load_share(tile * MEMBERS, findLSB(left));
        if (left == shares) leave(team);  // here, its wait for memory is also that of the loads
        store_share(findLSB(left));
    }
}

// A team's members are neighbours, so that they start together.
void main() {
    const uint columns = divide_up(n, BN), tile = workgroup_index() / MEMBERS, member = workgroup_index() % MEMBERS;
    if (tile >= columns * divide_up(m, BM)) return;
    first_row = QUOTIENT(tile, columns) * BM + gl_SubgroupID * TILES_M * TM;
    first_column = REMAINDER(tile, columns) * BN;
    span = member * k_per_split / SPAN;
    last_span = divide_up(min((member + 1) * k_per_split, k), SPAN) - 1;
    Team team = Team(advance(counters_address, TEAM_BYTES * tile));
    if (gl_LocalInvocationIndex == 0) atomicAdd(team.state, STARTED, gl_ScopeQueueFamily, 0, 0);
    multiply();
    add_up(team, tile, member);
}
