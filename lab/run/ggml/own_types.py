"""A type that only a build knows. Its weights come from that build's quantiser, and its decoder is the reference."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from lab.errors import UnsupportedError
from lab.quants.weights import TYPICAL_WEIGHT, Weights
from lab.run.ggml.library import Specimen
from lab.spec import Problem
from lab.spec.forms import Layout

_SPECIMEN_WEIGHTS = 2**18  # a search for the best block is slow, so a matrix is drawn from these


def weights_to_quantise() -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal(_SPECIMEN_WEIGHTS, np.float32) * np.float32(TYPICAL_WEIGHT)


def layout_of(type: str, specimen: Specimen) -> Layout:
    values = np.frombuffer(specimen.values, np.float32)
    if not (np.isfinite(values).all() and values.any()):
        raise UnsupportedError(f"ggml's own {type} decodes to zeros or NaN; mend its quantiser or its to_float first")
    return Layout(specimen.block_size, specimen.block_bytes)


def drawn_from(specimen: Specimen, problem: Problem) -> Weights:
    blocks = np.frombuffer(specimen.blocks, np.uint8).reshape(-1, specimen.block_bytes)
    values = np.frombuffer(specimen.values, np.float32).reshape(len(blocks), -1)
    places = {block.tobytes(): place for place, block in enumerate(blocks)}

    def decode(wanted: NDArray[np.uint8]) -> NDArray[np.float32]:
        return values[[places[block.tobytes()] for block in wanted]]

    kind = problem.weight_type
    kind = dataclasses.replace(kind, own_format=kind.format._replace(decode=decode))
    rows = (problem.matrices, problem.m) if problem.stack else (problem.m,)
    drawn = np.random.default_rng(0).integers(len(blocks), size=(*rows, problem.k // specimen.block_size))
    return Weights(problem.type, blocks[drawn].reshape(*rows, -1), _kind=kind)
