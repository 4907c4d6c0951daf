// Comes before each generated file of SPIR-V.
#ifdef __cplusplus
#include <cstdint>
#else
#include <stdint.h>
#endif
#pragma GCC visibility push(default)
// A constant length would be copied into the file's tables, where no other library could replace it.
#define const
