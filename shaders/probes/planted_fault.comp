// Reads one word at a chosen place. Aimed past its buffer, it proves that the validation layer is watching.
#version 460
#include "launch.glsl"

layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint values[]; };
layout(push_constant) uniform Read { uvec2 address; uint index; };

void main() { Words(address).values[0] = Words(address).values[index]; }
