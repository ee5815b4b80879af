"""Solving with symmetric, positive matrices."""

import numpy as np
from scipy.linalg import lapack

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array


def cholesky(matrix: Array) -> Array:
    """Overwrites its argument."""
    matrix.flat[:: len(matrix) + 1] += 1e-12 * matrix.trace() / len(matrix)
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise InputError(
            "The kernel method cannot be fitted to these spectra. Choose another with --method, such as ls2."
        )
    return np.asarray(factor)


def inverse_of(covariance: Array) -> tuple[Array, float]:
    """The inverse and the log determinant. Overwrites its argument."""
    factor = cholesky(covariance)
    log_determinant = 2 * float(np.log(factor.diagonal()).sum())
    root, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
    return root.T @ root, log_determinant


def solve(factor: Array, right: Array) -> Array:
    """`factor` is from `cholesky`."""
    return np.asarray(lapack.dpotrs(factor, right, lower=True)[0])
