file(READ ${NAME}.spv digits HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes ${digits})
file(WRITE ${NAME}.comp.c "#include <stdint.h>
_Alignas(4) const unsigned char ${NAME}_data[] = {${bytes}};
const uint64_t ${NAME}_len = sizeof ${NAME}_data;
")
