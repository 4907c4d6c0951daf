// The shape of a subgroup's work in `fragment`: TILES_M x TILES_N matrices of sums.

// The device's matrices, and how an A matrix lies in the lanes. lab/kernels/lanes.py has the picture.
layout(constant_id = 5) const uint TM = 16;
layout(constant_id = 6) const uint TN = 8;
layout(constant_id = 7) const uint TK = 16;
layout(constant_id = 8) const uint SUBGROUP_SIZE = 32;
layout(constant_id = 9) const uint LANES_DOWN = 8;
layout(constant_id = 10) const uint LANES_ACROSS = 4;
layout(constant_id = 11) const uint DOWN_STRIDE = 4;
layout(constant_id = 12) const uint ACROSS_STRIDE = 1;
layout(constant_id = 13) const uint RUN = 4;

layout(constant_id = 14) const uint TILES_M = 2;
layout(constant_id = 15) const uint TILES_N = 16;
// Loading further ahead of the multiplies hides more waiting, and takes more registers.
layout(constant_id = 18) const uint LOAD_AHEAD = 4;  // steps, from loading A to decoding it: 1 to 16
