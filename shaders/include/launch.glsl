// What every pass shares: buffers are passed by address, and workgroups are numbered along one line.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require

// With 16 lanes, lavapipe 26.2 crashes as it compiles an address that is joined from halves. It gets WHOLE_ADDRESSES.
#ifdef WHOLE_ADDRESSES
#extension GL_EXT_shader_explicit_arithmetic_types : require
#define ROUNDED_DOWN(address, mask) unpack32(pack64(address) - (address.x & mask))
#else
#define ROUNDED_DOWN(address, mask) uvec2(address.x & ~mask, address.y)
#endif

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint THREADS = 64;

// An axis may be limited to 65,535 workgroups, so the line is folded. The last fold can overshoot.
// A long dispatch runs IN_PIECES, each told its start by the last push constant. vkCmdDispatchBase is meant for
// that, but with NVIDIA's driver 580 every piece then did the work of the first.
// With QUICK_START the host promises that there is one fold. On NVIDIA, to read their size takes 0.3 microseconds.
#ifdef IN_PIECES
#define START_OF_PIECE uint first_workgroup;
#define workgroup_index() (first_workgroup + gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x)
#elif defined(QUICK_START)
#define START_OF_PIECE
#define workgroup_index() gl_WorkGroupID.x
#else
#define START_OF_PIECE
uint workgroup_index() { return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x; }
#endif

// Two 32-bit halves, because not every device has 64-bit integers. With them it takes a third of the instructions.
uvec2 advance(uvec2 address, uint bytes) {
#if defined(HAS_INT64) || defined(WHOLE_ADDRESSES)
    return unpack32(pack64(address) + bytes);
#else
    uint carry;
    const uint low = uaddCarry(address.x, bytes, carry);
    return uvec2(low, address.y + carry);
#endif
}

uint divide_up(uint value, uint divisor) { return (value + divisor - 1) / divisor; }

// These find a workgroup's tile, before which it can load nothing. Floats do that in a quarter of the instructions.
// Vulkan's division may be 2.5 ULP out, so they are exact for a value under 2^20, which QUICK_START also promises.
#ifdef QUICK_START
#define QUOTIENT(value, divisor) uint((float(value) + 0.5) * (1 / float(divisor)))
#define REMAINDER(value, divisor) ((value) - QUOTIENT(value, divisor) * (divisor))
#else
#define QUOTIENT(value, divisor) ((value) / (divisor))
#define REMAINDER(value, divisor) ((value) % (divisor))
#endif
