"""Makes a shader tell which of its lines ran: each that is watched sets a word of a buffer."""

import itertools
import struct
from collections.abc import Iterator, Sequence

from lab.gpu.spirv import HEADER_WORDS, Instruction, Op, instructions
from lab.spec.kernel import Trace

_BY_ADDRESS, _ALIGNED = 5349, 2  # the storage class PhysicalStorageBuffer, and a memory operand
_BOUND = slice(12, 16)  # the header's word that is above every id
# Nothing may be put before these in their block, nor between a merge and its branch.
_OPENING = (Op.FUNCTION, Op.PARAMETER, Op.LABEL, Op.VARIABLE, Op.PHI, Op.LINE, Op.NO_LINE, Op.FUNCTION_END)
_MERGES = (Op.LOOP_MERGE, Op.SELECTION_MERGE)


def lines_with_code(spirv: bytes, file: str) -> set[int]:
    """It must have been compiled with its lines. A declaration has no code, nor has a function that nothing calls."""
    return {line for _, lines in _with_lines(list(instructions(spirv)), file) for line in lines}


def traced(spirv: bytes, trace: Trace) -> bytes:
    code, ids = list(instructions(spirv)), itertools.count(int.from_bytes(spirv[_BOUND], "little"))
    declared: list[Instruction] = []

    def type_of(op: Op, *parts: int) -> int:
        """A type may be declared only once."""
        if found := [one for one in code if one.op == op and one.operands[1:] == parts]:
            return found[0].operands[0]
        declared.append(Instruction(op, (next(ids), *parts)))
        return declared[-1].operands[0]

    def constant(op: Op, type: int, *parts: int) -> int:
        declared.append(Instruction(op, (type, next(ids), *parts)))
        return declared[-1].operands[1]

    word = type_of(Op.INT, 32, 0)
    pair, pointer = type_of(Op.VECTOR, word, 2), type_of(Op.POINTER, _BY_ADDRESS, word)
    one, addresses = constant(Op.CONSTANT, word, 1), {}
    for place, line in enumerate(trace.lines):
        high, low = (constant(Op.CONSTANT, word, half) for half in divmod(trace.address + 4 * place, 2**32))
        addresses[line] = constant(Op.COMPOSITE, pair, low, high)

    body: list[Instruction] = []
    for instruction, lines in _with_lines(code, trace.file):
        if instruction.op == Op.FUNCTION:
            body, declared = body + declared, []
        for line in filter(addresses.__contains__, lines):
            body.append(Instruction(Op.BITCAST, (pointer, (flag := next(ids)), addresses[line])))
            body.append(Instruction(Op.STORE, (flag, one, _ALIGNED, 4)))
        body.append(instruction)
    header = bytearray(spirv[: 4 * HEADER_WORDS])
    header[_BOUND] = next(ids).to_bytes(4, "little")
    return b"".join([header, *map(Instruction.as_bytes, body)])


def _with_lines(code: Sequence[Instruction], file: str) -> Iterator[tuple[Instruction, list[int]]]:
    """Gives each instruction with the lines of the file whose code starts at it."""
    names = {one.operands[0] for one in code if one.op == Op.STRING and _text(one.operands[1:]) == file}
    waiting: list[int] = []
    in_a_function, previous = False, 0
    for one in code:
        in_a_function = in_a_function or one.op == Op.FUNCTION
        if one.op == Op.LINE and one.operands[0] in names and previous not in _MERGES:
            waiting.append(one.operands[1])
        if one.op in _OPENING or previous in _MERGES:
            yield one, []
        else:
            yield one, waiting if in_a_function else []
            waiting = []
        if one.op not in (Op.LINE, Op.NO_LINE):
            previous = one.op


def _text(words: Sequence[int]) -> str:
    return struct.pack(f"<{len(words)}I", *words).rstrip(b"\0").decode(errors="replace").removeprefix("./")
