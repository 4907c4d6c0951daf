// How the workgroups that split K in fragment_swept.comp add up their parts. Nobody waits, and nothing needs a fence.
//
// The parts of an output meet in pairs, and so do the sums of those:
//
//   member    0       1       2       3
//             '---1---'       '---3---'      each meeting has a word in memory for every output
//                 '-------2-------'
//
// Each side exchanges its part for what the word holds. The first finds zero, and is done. The second finds the first's
// part, puts the zero back, and goes on with the sum. As a + b is b + a, the result does not depend on who came first.

layout(constant_id = 21) const uint MEMBERS = 2;
layout(constant_id = 22) const uint ROUNDS = 8;  // of a workgroup, at most

// The members carry the qualifier, because glslang drops it from a block without a word.
layout(buffer_reference, buffer_reference_align = 4) restrict buffer Meeting { queuefamilycoherent uint words[]; };

// They wait here until the last round, since an exchange would hold up the loads of A.
shared float own_parts[ROUNDS * OUTPUTS];
const uint CARRIED = (ROUNDS * OUTPUTS + THREADS - 1) / THREADS;  // by each thread

// No part becomes zero: the one NaN that would, becomes another.
uint as_word(float part) { return max(~floatBitsToUint(part), 1); }
float as_part(uint word) { return uintBitsToFloat(~word); }

void meet(uint member, uint rounds_done) {
    float parts[CARRIED];
    uvec2 places[CARRIED];
    bool goes_on[CARRIED];
    UNROLL_ON_GPU for (uint i = 0; i < CARRIED; i++) {
        const uint index = i * THREADS + gl_LocalInvocationIndex;
        parts[i] = own_parts[min(index, rounds_done * OUTPUTS - 1)];
        places[i] = place_of(index, rounds_done);
        goes_on[i] = index < rounds_done * OUTPUTS && lies_in_d(places[i]);
    }
    [[dont_unroll]] for (uint apart = 1; apart < MEMBERS; apart *= 2) {
        const uint number = member & -2 * apart | apart;
        if (number >= MEMBERS) continue;
        Meeting meeting = Meeting(advance(counters_address, 4 * (number - 1) * part_stride));
        // All the exchanges start before any is used.
        uint found[CARRIED];
        UNROLL_ON_GPU for (uint i = 0; i < CARRIED; i++) {
            found[i] = 0;
            if (goes_on[i])
                found[i] = atomicExchange(meeting.words[places[i].x * m + places[i].y], as_word(parts[i]), gl_ScopeQueueFamily, 0, 0);
        }
        UNROLL_ON_GPU for (uint i = 0; i < CARRIED; i++) {
            goes_on[i] = found[i] != 0;
            parts[i] += as_part(found[i]);
            if (goes_on[i]) atomicStore(meeting.words[places[i].x * m + places[i].y], 0u, gl_ScopeQueueFamily, 0, 0);
        }
    }
#ifdef FUSED
    // A part that does not go on reads the first term. With a branch there, each load would wait for the one before.
    [[unroll]] for (uint term = 0; term < 2; term++) {
        const uvec2 address = term == 0 ? first_fused : second_fused;
        if (address == uvec2(0)) continue;
        UNROLL_ON_GPU for (uint i = 0; i < CARRIED; i++)
            parts[i] += Terms(address).values[goes_on[i] ? places[i].x * m + places[i].y : 0];
    }
#endif
    UNROLL_ON_GPU for (uint i = 0; i < CARRIED; i++)
        if (goes_on[i]) store(places[i], parts[i]);
}
