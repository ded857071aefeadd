"""The eigenvalues of many Hermitian 4 x 4 matrices, by a formula.

The check of a recording needs them for thousands of spatial covariance matrices. `np.linalg.eigvalsh` takes one matrix
at a time, and is several times slower. The formula's error is at most 1e-3 of the largest eigenvalue, and usually
1e-12 of it. This holds for entries from about 1e-48 to 1e50, which covers those of float32.
"""

import numpy as np

# Each row has the signs with which three square roots add up to one root of a quartic.
_SIGNS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
_THIRDS_OF_A_TURN = 2 * np.pi / 3 * np.arange(3)[:, None]


def hermitian_eigenvalues(matrices: np.ndarray) -> np.ndarray:
    """Return the eigenvalues (4, ...) of Hermitian matrices (..., 4, 4), in no particular order."""
    # Without their mean, the eigenvalues are the roots of x^4 + p x^2 + q x + r.
    centred = matrices.reshape(-1, 4, 4).astype(complex, order="C")
    diagonal = np.einsum("nii->ni", centred)  # this is a view
    mean = np.einsum("ni->n", diagonal).real / 4
    diagonal -= mean[:, None]
    # Newton's identities give p, q and r from the traces of the matrix's powers.
    squared = centred @ centred
    p = -_trace_of_product(centred, centred) / 2
    q = -_trace_of_product(squared, centred) / 3
    r = p * p / 2 - _trace_of_product(squared, squared) / 4

    # Euler's method needs the roots of the cubic z^3 + 2 p z^2 + (p^2 - 4 r) z - q^2. They are real and not negative,
    # so Viete's trigonometric formula gives them.
    radius = np.sqrt(np.maximum(p * p + 12 * r, 0))
    limit = 2 * radius * radius * radius + 1e-300
    cosine = (p * (2 * p * p - 72 * r) + 27 * q * q).clip(-limit, limit) / limit
    angles = np.arccos(cosine) / 3 + _THIRDS_OF_A_TURN
    cubic_roots = 2 / 3 * (radius * np.cos(angles) - p)
    square_roots = np.copysign(np.sqrt(np.maximum(cubic_roots, 0)), -q)
    return (mean + _SIGNS @ square_roots / 2).reshape(4, *matrices.shape[:-2])


def _trace_of_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the trace (count,) of the product of Hermitian matrices (count, 4, 4), without forming the product."""
    return np.einsum("nij,nij->n", first.view(float), second.view(float))
