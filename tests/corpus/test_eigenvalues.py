"""The formula for eigenvalues, against LAPACK."""

import numpy as np
import pytest

from seldkit.corpus.eigenvalues import hermitian_eigenvalues
from seldkit.corpus.sound_field import directness

pytestmark = pytest.mark.filterwarnings("error")  # a user would see NumPy's warnings among the notes of the check


def with_eigenvalues(eigenvalues, count=500):
    """Return Hermitian matrices (count, 4, 4) with these eigenvalues and random eigenvectors."""
    real, imaginary = np.random.default_rng(0).standard_normal((2, count, 4, 4))
    vectors = np.linalg.qr(real + 1j * imaginary)[0]
    return (vectors * eigenvalues) @ vectors.conj().swapaxes(1, 2)


def relative_errors(matrices):
    """Return the largest error for each matrix, relative to its largest eigenvalue."""
    expected = np.linalg.eigvalsh(matrices.astype(complex))
    found = np.sort(np.moveaxis(hermitian_eigenvalues(matrices), 0, -1))
    assert found.shape == expected.shape
    return np.abs(found - expected).max(-1) / np.abs(expected).max(-1)


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64, np.float64])
def test_covariances_of_any_type_and_layout_are_exact_and_stay_as_they_were(dtype):
    real, imaginary = np.random.default_rng(0).standard_normal((2, 30, 20, 10, 4))
    spectra = real if dtype is np.float64 else real + 1j * imaginary
    matrices = (spectra.conj().swapaxes(-1, -2) @ spectra).astype(dtype)
    before = matrices.copy()
    for view in (matrices, matrices.swapaxes(0, 1), matrices.swapaxes(2, 3), matrices[0, 0]):
        errors = relative_errors(view)
        assert errors.max() < 1e-6 and np.median(errors) < 1e-12
    np.testing.assert_array_equal(matrices, before)


@pytest.mark.parametrize(
    "eigenvalues",
    [
        [1, 0, 0, 0],
        [1, 1e-4, 1e-5, 0],
        [1, 0.1, 0.1, 0.1],
        [1, 1, 0, 0],
        [1, 1, 1, 0],
        [1, 1, 1, 1],
        [1, 0.5, 0.5, 0],
        [3, 2, 1, 0],
        [1, -1, 0, 0],  # subtracting the noise can make eigenvalues negative
        [0, -1, -1, -1],
    ],
    ids=str,
)
def test_repeated_zero_and_negative_eigenvalues(eigenvalues):
    assert relative_errors(with_eigenvalues(eigenvalues)).max() < 1e-3


@pytest.mark.parametrize("scale", [1e-45, 1e-20, 1e20, 1e38])  # covariances are computed in float32
@pytest.mark.parametrize("eigenvalues", [[7, 3, 2, 0.5], [1, 1, 0, 0]], ids=str)
def test_the_scale_does_not_matter(eigenvalues, scale):
    assert relative_errors(scale * with_eigenvalues(eigenvalues)).max() < 1e-3


@pytest.mark.parametrize("scale", [1e-45, 1e5, 1e38])  # a tone at half of full scale gives about 1e5
def test_a_plane_wave_of_any_level_gives_no_warning(scale):
    assert relative_errors(scale * with_eigenvalues([1, 0, 0, 0])).max() < 1e-3


def test_silence_and_no_matrices():
    np.testing.assert_array_equal(hermitian_eigenvalues(np.zeros((2, 4, 4))), np.zeros((4, 2)))
    assert hermitian_eigenvalues(np.zeros((0, 4, 4))).shape == (4, 0)


@pytest.mark.parametrize(
    ("eigenvalues", "share"), [([1, 0, 0, 0], 1), ([1, 1, 1, 1], 0.25), ([3, 1, 0, -1], 0.75), ([0, 0, 0, 0], 0)]
)
def test_directness_is_the_share_of_the_largest_eigenvalue(eigenvalues, share):
    np.testing.assert_allclose(directness(with_eigenvalues(eigenvalues)), share, atol=1e-3)
