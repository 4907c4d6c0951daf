"""`lab.matmul` and `lab.Weights` on a user's own data."""

import numpy as np
import pytest

import lab
from lab.quants.types import TYPES


@pytest.mark.parametrize("type", TYPES)
def test_random_weights_are_seeded_and_realistic(type):
    weights = lab.Weights.random(type, m=16, k=1024, seed=5)
    assert np.array_equal(weights.blocks, lab.Weights.random(type, 16, 1024, seed=5).blocks)
    assert not np.array_equal(weights.blocks, lab.Weights.random(type, 16, 1024, seed=6).blocks)
    assert 0.03 < weights.decode().std() < 0.08


@pytest.mark.parametrize("type", TYPES)
def test_a_types_name_may_have_any_case(type):
    assert lab.Weights.random(type.upper(), 1, 256).type == lab.Weights.random(type.lower(), 1, 256).type == type


@pytest.mark.parametrize(("mix", "usual"), [("Q4_K_M", "q4_K"), ("UD-Q2_K_XL", "q2_K"), ("IQ3_M", "iq3_s")])
def test_the_name_of_a_mix_is_explained(mix, usual):
    with pytest.raises(lab.InputError, match=f"{mix} names a mix of types .* use {usual},"):
        lab.Weights.random(mix, 1, 256)


def test_arrays_that_are_not_contiguous():
    weights = lab.Weights("q8_0", lab.Weights.random("q8_0", 40, 64).blocks[::2])
    b = np.random.default_rng(0).normal(size=(64, 5)).T
    np.testing.assert_allclose(lab.matmul(weights, b), b @ weights.decode().T, atol=1e-4)


def test_a_nan_reaches_only_its_own_row_and_not_the_next_product():
    weights, b = lab.Weights.random("q4_K", 64, 256), np.ones((20, 256))
    b[19, 7] = np.nan
    assert np.isnan(lab.matmul(weights, b)).any(axis=1).tolist() == [False] * 19 + [True]
    assert np.isfinite(lab.matmul(weights, b[:10])).all()


@pytest.mark.parametrize(
    ("b", "cause"),
    [
        (np.ones((3, 31)), "n × 32"),
        (np.ones(32), "n × 32"),
        (np.ones((0, 32)), "at least 1"),
        (np.full((2, 32), 1e39), "outside the range of f32"),
        (np.full((2, 32), 1e-50), "outside the range of f32"),
        ([["a"] * 32], "real numbers"),
    ],
)
def test_bad_activations(b, cause):
    with pytest.raises(lab.InputError, match=cause):
        lab.matmul(lab.Weights.random("q4_0", 4, 32), b)


@pytest.mark.parametrize(
    ("blocks", "cause"), [(np.ones((2, 100), np.uint8), "whole number of q4_K blocks"), (np.ones((2, 144)), "uint8")]
)
def test_bad_blocks(blocks, cause):
    with pytest.raises(lab.InputError, match=cause):
        lab.Weights("q4_K", blocks)


def test_a_wrong_kernel_is_refused_not_returned(broken_scalar_path):
    for _ in range(2):
        with pytest.raises(lab.WrongResultError, match="scalar gives wrong results for q4_K"):
            lab.matmul(lab.Weights.random("q4_K", 32, 256), np.ones((4, 256)), "scalar")
