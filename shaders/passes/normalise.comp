// A bundle's conversion pass for a B that an RMS norm comes before. It writes what reorder.comp would after that norm.
// One workgroup takes a token, and one thread a step of 16 values at a time.
#version 460
#define SPANS
#include "operands.glsl"
#include "reordering.glsl"

layout(buffer_reference, buffer_reference_align = 16) restrict writeonly buffer Words { uvec4 values[]; };

const uint SUMMERS = 16;
shared float of_threads[THREADS], of_summers[SUMMERS];

float squares_in(Step step) {
    float sum = 0;
    [[unroll]] for (uint quarter = 0; quarter < 4; quarter++) sum += dot(step.quads[quarter], step.quads[quarter]);
    return sum;
}

float over_the_workgroup(float own) {
    const uint thread = gl_LocalInvocationIndex;
    float part = 0, whole = 0;
    of_threads[thread] = own;
    barrier();
    if (thread < SUMMERS) {
        [[unroll]] for (uint i = 0; i < THREADS; i += SUMMERS) part += of_threads[i + thread];
        of_summers[thread] = part;
    }
    barrier();
    [[unroll]] for (uint i = 0; i < SUMMERS; i++) whole += of_summers[i];
    return whole;
}

void write(Step step, float scale, uint column, uint index) {
    [[unroll]] for (uint quarter = 0; quarter < 4; quarter++) step.quads[quarter] *= scale;
    const uint word = (index / STEPS * b_rows + column) * SPAN_WORDS + index % STEPS * 2;
    Words(d_address).values[word] = reordered(step, 0);
    Words(d_address).values[word + 1] = reordered(step, 1);
}

void main() {
    const uint column = workgroup_index(), steps = divide_up(k, SPAN) * STEPS, first = gl_LocalInvocationIndex;
    if (column >= n) return;
    // A thread keeps its first step, which is often its only one.
    const Step kept = load_step(column, min(first, steps - 1) / STEPS, first % STEPS);
    float squares = first < steps ? squares_in(kept) : 0;
    for (uint index = first + THREADS; index < steps; index += THREADS)
        squares += squares_in(load_step(column, index / STEPS, index % STEPS));
    const float scale = inversesqrt(over_the_workgroup(squares) / k + epsilon);
    if (first < steps) write(kept, scale, column, first);
    for (uint index = first + THREADS; index < steps; index += THREADS)
        write(load_step(column, index / STEPS, index % STEPS), scale, column, index);
}
