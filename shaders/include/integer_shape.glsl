// The shape of a workgroup of an integer path. integer_tiles.glsl says what it does.
layout(constant_id = 3) const uint COLUMNS = 8;
layout(constant_id = 4) const uint ROWS = 2;            // for each lane
layout(constant_id = 5) const uint SLICE = 32;          // threads
layout(constant_id = 6) const uint SUBGROUP_SIZE = 0;   // or 0 where subgroups may not be full
layout(constant_id = 7) const bool PREFETCH = false;    // load the next span before multiplying this one
