"""Reads from a compiled kernel what it asks of a device. The numbers are those of the SPIR-V specification."""

import enum
import math
import operator
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from lab.errors import UnsupportedError

HEADER_WORDS = 5
_WORKGROUP_STORAGE, _SPEC_ID, _BUILT_IN, _WORKGROUP_SIZE, _LOCAL_SIZE, _LOCAL_SIZE_ID = 4, 1, 11, 25, 17, 38


class Op(enum.IntEnum):
    STRING, LINE, EXECUTION_MODE, EXECUTION_MODE_ID, DECORATE, VARIABLE = 7, 8, 16, 331, 71, 59
    BOOL, INT, FLOAT, VECTOR, MATRIX, ARRAY, STRUCT, POINTER = 20, 21, 22, 23, 24, 28, 30, 32
    TRUE, FALSE, CONSTANT, COMPOSITE = 41, 42, 43, 44
    SPEC_TRUE, SPEC_FALSE, SPEC_CONSTANT, SPEC_COMPOSITE, SPEC_OPERATION = 48, 49, 50, 51, 52
    FUNCTION, PARAMETER, FUNCTION_END, LABEL, PHI, LOOP_MERGE, SELECTION_MERGE = 54, 55, 56, 248, 245, 246, 247
    STORE, EXTRACT, BITCAST, NO_LINE = 62, 81, 124, 317


# What a specialization constant may be computed with. Sizes are never negative, so signed forms are the unsigned ones.
_OPERATIONS: dict[int, Callable[..., int]] = {
    **{113: int, 114: int, 126: operator.neg, 128: operator.add, 130: operator.sub, 132: operator.mul},
    **dict.fromkeys((134, 135), operator.floordiv),
    **dict.fromkeys((137, 138, 139), operator.mod),
    **dict.fromkeys((194, 195), operator.rshift),
    **{196: lambda value, bits: value << bits % 32, 198: operator.xor, 200: operator.invert, 168: operator.not_},
    **{166: operator.or_, 197: operator.or_, 167: operator.and_, 199: operator.and_},
    **{164: operator.eq, 170: operator.eq, 165: operator.ne, 171: operator.ne},
    **{172: operator.gt, 173: operator.gt, 174: operator.ge, 175: operator.ge},
    **{176: operator.lt, 177: operator.lt, 178: operator.le, 179: operator.le},
    169: lambda condition, first, second: first if condition else second,
}


class Instruction(NamedTuple):
    op: int
    operands: tuple[int, ...]

    def as_bytes(self) -> bytes:
        return struct.pack(f"<{len(self.operands) + 1}I", (len(self.operands) + 1) << 16 | self.op, *self.operands)


class Demands(NamedTuple):
    shared_bytes: int
    threads: int


def instructions(spirv: bytes) -> Iterator[Instruction]:
    words, at = struct.unpack(f"<{len(spirv) // 4}I", spirv), HEADER_WORDS
    while at < len(words):
        yield Instruction(words[at] & 0xFFFF, words[at + 1 : (at := at + (words[at] >> 16))])


def demands_of(spirv: bytes, constants: Mapping[int, int]) -> Demands:
    """`constants` are the pipeline's, by their ids."""
    module = _Module(spirv, constants)
    try:
        return Demands(module.shared_bytes(), module.threads())
    except (KeyError, ZeroDivisionError):
        raise UnsupportedError("the size of its workgroup or of a shared array cannot be worked out") from None


class _Module:
    def __init__(self, spirv: bytes, constants: Mapping[int, int]) -> None:
        self._code = list(instructions(spirv))
        self._types = {one.operands[0]: one for one in self._code if Op.BOOL <= one.op <= Op.POINTER}
        self._values = {one.operands[1]: one for one in self._code if Op.TRUE <= one.op <= Op.SPEC_OPERATION}
        ids = {target: more[0] for target, kind, *more in self._all(Op.DECORATE) if kind == _SPEC_ID}
        self._known = {target: constants[id] for target, id in ids.items() if id in constants}

    def shared_bytes(self) -> int:
        variables = (type for type, _, storage, *_ in self._all(Op.VARIABLE) if storage == _WORKGROUP_STORAGE)
        return sum(self._layout(self._types[pointer].operands[2])[0] for pointer in variables)

    def threads(self) -> int:
        for target, *decoration in self._all(Op.DECORATE):
            if decoration == [_BUILT_IN, _WORKGROUP_SIZE]:  # which overrules any mode
                return math.prod(map(self._value, self._values[target].operands[2:]))
        modes = {mode: sizes for _, mode, *sizes in self._all(Op.EXECUTION_MODE) + self._all(Op.EXECUTION_MODE_ID)}
        return math.prod(modes.get(_LOCAL_SIZE) or map(self._value, modes[_LOCAL_SIZE_ID]))

    def _all(self, op: Op) -> list[tuple[int, ...]]:
        return [one.operands for one in self._code if one.op == op]

    def _layout(self, type: int) -> tuple[int, int]:
        """Gives the size and alignment by std430, which Vulkan names as the most that a driver may take."""
        op, (_, *parts) = self._types[type]
        if op in (Op.BOOL, Op.INT, Op.FLOAT, Op.POINTER):
            size = 4 if op == Op.BOOL else 8 if op == Op.POINTER else parts[0] // 8
            return size, size
        if op == Op.VECTOR:
            size, _ = self._layout(parts[0])
            return size * parts[1], size * (4 if parts[1] == 3 else parts[1])
        if op == Op.STRUCT:
            members, end = list(map(self._layout, parts)), 0
            for size, alignment in members:
                end += -end % alignment + size
            return end, max(alignment for _, alignment in members)
        size, alignment = self._layout(parts[0])
        return (size + -size % alignment) * (parts[1] if op == Op.MATRIX else self._value(parts[1])), alignment

    def _value(self, id: int) -> int:
        if id not in self._known:
            op, (_, _, *parts) = self._values[id]
            if op != Op.SPEC_OPERATION:
                self._known[id] = parts[0] if parts else int(op in (Op.TRUE, Op.SPEC_TRUE))
            elif parts[0] == Op.EXTRACT:
                self._known[id] = self._value(self._values[parts[1]].operands[2 + parts[2]])
            else:
                self._known[id] = _OPERATIONS[parts[0]](*map(self._value, parts[1:])) % 2**32
        return self._known[id]
