// The buffer in which group.comp tells the matmul who goes where. It has three parts:
//
//   an entry for each column of tiles    its expert, its first place, and how many rows it holds
//   a list for each column of tiles      those rows of D, in a tile's width of words
//   a word for each row of D             its place, or NOWHERE if its id is out of range

#ifndef ROUTES_ACCESS
#define ROUTES_ACCESS readonly
#endif
layout(buffer_reference, buffer_reference_align = 16) restrict ROUTES_ACCESS buffer Columns { uvec4 entries[]; };
layout(buffer_reference, buffer_reference_align = 4) restrict ROUTES_ACCESS buffer RouteWords { uint values[]; };

const uint NOWHERE = 0xFFFFFFFFu;

uint listed_at(uint columns, uint column, uint width) { return 4 * columns + column * width; }
uint places_at(uint columns, uint width) { return listed_at(columns, columns, width); }
