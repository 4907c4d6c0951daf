// An unquantised type seen as blocks of one element.
BLOCK_LAYOUT(BLOCK_BYTES) buffer Block { ELEMENT value; };

WEIGHT decode(Block block, uint i) { return WEIGHT(block.value); }
