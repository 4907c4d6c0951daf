// How a team of `fragment` keeps the parts of a split K in memory, and adds them up. See fragment_teams.glsl.
//
// A part lies as the lanes hold it, in octets of sums. To move them is most of the cost, so each goes without its
// lowest byte. That leaves f32's range and 16 significant bits, where A and B have 11.

// The members carry the qualifier, because glslang drops it from a block without a word.
layout(buffer_reference, buffer_reference_align = 16) restrict buffer Heads { queuefamilycoherent uvec4 values[]; };
layout(buffer_reference, buffer_reference_align = 8) restrict buffer Rests { queuefamilycoherent uvec2 values[]; };

// Six sums have a word each, and the other two lie in the lowest bytes of those.
struct Octet { uvec4 head; uvec2 rest; };
const uint OCTET_BYTES = 24;

uvec3 packed_four(vec4 sums) {
    const uvec4 bits = floatBitsToUint(sums);
    return bits.xyz & ~0xFFu | bits.www >> uvec3(8, 16, 24) & 0xFFu;
}
vec4 unpacked_four(uvec3 words) {
    const uvec3 bytes = (words & 0xFFu) << uvec3(8, 16, 24);
    return uintBitsToFloat(uvec4(words & ~0xFFu, bytes.x | bytes.y | bytes.z));
}
Octet packed(vec4 first, vec4 second) {
    const uvec3 words = packed_four(second);
    return Octet(uvec4(packed_four(first), words.x), words.yz);
}
mat2x4 unpacked(Octet octet) {
    return mat2x4(unpacked_four(octet.head.xyz), unpacked_four(uvec3(octet.head.w, octet.rest)));
}

// The host knows that 8 is a multiple of a lane's sums in one matrix, and of IN_TAIL.
const uint IN_MATRIX = TM * TN / SUBGROUP_SIZE, WIDE_OCTETS = (TILES_M * TILES_N * IN_MATRIX + 7) / 8;
#ifdef TAILED
const uint IN_TAIL = TM * TAIL_N / SUBGROUP_SIZE, OCTETS = WIDE_OCTETS + (TILES_M * IN_TAIL + 7) / 8;
#else
const uint OCTETS = WIDE_OCTETS;
#endif

// A parcel is one octet of each lane of one subgroup. Its heads lie together, and then its rests.
const uint SUBGROUPS = THREADS / SUBGROUP_SIZE, PARCELS = OCTETS * SUBGROUPS;
const uint PARCEL_BYTES = OCTET_BYTES * SUBGROUP_SIZE, PART_BYTES = PARCELS * PARCEL_BYTES;

#define LANE_AT(start, size) advance(parts_address, start + size * gl_SubgroupInvocationID)
#define HEAD_AT(start, bytes) Heads(LANE_AT(start, 16)).values[(bytes) / 16]
#define REST_AT(start, bytes) Rests(LANE_AT(start, 8)).values[(bytes) / 8 + 2 * SUBGROUP_SIZE]

// These are several loops because NVIDIA unrolls a large one too late, and the sums then move to memory.
void write_part(uint part) {
    vec4 fours[2 * OCTETS];
    [[unroll]] for (uint i = 0; i < 2 * OCTETS; i++) fours[i] = vec4(0);
    [[unroll]] for (uint i = 0; i < TILES_M * TILES_N; i++)
        [[unroll]] for (uint e = 0; e < IN_MATRIX; e++) fours[i * (IN_MATRIX / 4) + e / 4][e % 4] = sums[i][e];
#ifdef TAILED
    [[unroll]] for (uint i = 0; i < TILES_M; i++)
        [[unroll]] for (uint e = 0; e < IN_TAIL; e++)
            fours[2 * WIDE_OCTETS + i * (IN_TAIL / 4) + e / 4][e % 4] = tail_sums[i][e];
#endif
    const uint start = part * PART_BYTES + gl_SubgroupID * PARCEL_BYTES;
    [[unroll]] for (uint i = 0; i < OCTETS; i++) {
        const Octet octet = packed(fours[2 * i], fours[2 * i + 1]);
        HEAD_AT(start, i * SUBGROUPS * PARCEL_BYTES) = octet.head;
        REST_AT(start, i * SUBGROUPS * PARCEL_BYTES) = octet.rest;
    }
}

// For each sum of an octet, its index in its matrix.
uint wide_indices[8], tail_indices[8];

void find_indices() {
    SUMS wide;
    coopMatLoad(wide, indices, 0, TM, gl_CooperativeMatrixLayoutColumnMajor);
    [[unroll]] for (uint place = 0; place < 8; place++) wide_indices[place] = uint(wide[place % IN_MATRIX]);
#ifdef TAILED
    TAIL_SUMS tail;
    coopMatLoad(tail, indices, 0, TM, gl_CooperativeMatrixLayoutColumnMajor);
    [[unroll]] for (uint place = 0; place < 8; place++) tail_indices[place] = uint(tail[place % IN_TAIL]);
#endif
}

const uint NOWHERE = ~0u;

uint place_in_d(uint parcel, uint place) {
    const uint octet = parcel / SUBGROUPS;
    uint matrix = octet * (8 / IN_MATRIX) + place / IN_MATRIX;
    uint index = wide_indices[place], matrices = TILES_M * TILES_N;
#ifdef TAILED
    if (octet >= WIDE_OCTETS) {
        matrix = matrices + (octet - WIDE_OCTETS) * (8 / IN_TAIL) + place / IN_TAIL;
        index = tail_indices[place], matrices += TILES_M;
    }
#endif
    const uint row = first_row + ((parcel % SUBGROUPS - gl_SubgroupID) * TILES_M + matrix % TILES_M) * TM + index % TM;
    const uint column = first_column + matrix / TILES_M * TN + index / TM;
    return matrix < matrices && row < m && column < n ? column * m + row : NOWHERE;
}

// The parcels are dealt out to the members, and a member's to its subgroups. All their loads start before any is used.
const uint ROUNDS = (OCTETS + MEMBERS - 1) / MEMBERS;
Octet loaded[ROUNDS * MEMBERS];
uint places[8 * ROUNDS];
mat2x4 totals[ROUNDS];
#define TOTAL(i) totals[i / 8][i / 4 % 2][i % 4]

uint first_parcel(uint member) { return gl_SubgroupID * MEMBERS + member; }

void load_share(uint first_part, uint member) {
    const uint start = first_part * PART_BYTES + first_parcel(member) * PARCEL_BYTES;
    [[unroll]] for (uint i = 0; i < ROUNDS * MEMBERS; i++) {
        const uint round = i / MEMBERS, further = round * SUBGROUPS * MEMBERS;
        const uint bytes = i % MEMBERS * PART_BYTES + further * PARCEL_BYTES;
        if (round < OCTETS / MEMBERS || first_parcel(member) + further < PARCELS)
            loaded[i] = Octet(HEAD_AT(start, bytes), REST_AT(start, bytes));
    }
    [[unroll]] for (uint i = 0; i < 8 * ROUNDS; i++)
        places[i] = place_in_d(first_parcel(member) + i / 8 * SUBGROUPS * MEMBERS, i % 8);
}

#ifdef FUSED
// Beyond an edge it reads the first element. With a branch there, each load would wait for the one before.
void add_terms_to_share(uvec2 address) {
    [[unroll]] for (uint i = 0; i < 8 * ROUNDS; i++)
        TOTAL(i) += Terms(address).values[places[i] == NOWHERE ? 0 : places[i]];
}
#endif

void store_share(uint member) {
    if (first_parcel(member) >= PARCELS) return;
    [[unroll]] for (uint i = 0; i < ROUNDS * MEMBERS; i++)
        if (i % MEMBERS == 0) totals[i / MEMBERS] = unpacked(loaded[i]);
        else totals[i / MEMBERS] += unpacked(loaded[i]);
#ifdef FUSED
    if (first_fused != uvec2(0)) add_terms_to_share(first_fused);
    if (second_fused != uvec2(0)) add_terms_to_share(second_fused);
#endif
    [[unroll]] for (uint i = 0; i < 8 * ROUNDS; i++)
        if (places[i] != NOWHERE) Target(advance(d_address, 4 * places[i])).values[0] = TOTAL(i);
}
