#extension GL_EXT_buffer_reference : require

layout(local_size_x = 64) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };

layout(push_constant) uniform Operands {
    Words a, b, ids;
    Floats addend, d;
    uint m, k, row_bytes;
    uint rows_of_d_for_one_of_b;
    bool has_ids, has_addend, b_is_f16;
} p;
