"""A digest of a response's values and their order, which tells whether two fits share rows."""

import numpy as np

from .rows import scramble

_BASE = 0xD1342543DE82EF95
_MODULUS = 2**64


def fingerprint(y: np.ndarray) -> str:
    """The number of rows and the polynomial hash `Σ scramble(y[i]) · base^(i+1)`."""
    bits = (np.asarray(y, float).ravel() + 0.0).view(np.uint64)  # Adding zero turns -0 into 0.
    powers = np.cumprod(np.full(len(bits), _BASE, np.uint64))
    return _text(len(bits), int(scramble(bits) @ powers))


def join_fingerprints(first: str, second: str) -> str:
    """The fingerprint of one response followed by another."""
    (rows, digest), (more_rows, more_digest) = first.split("-"), second.split("-")
    shifted = int(more_digest, 16) * pow(_BASE, int(rows), _MODULUS)
    return _text(int(rows) + int(more_rows), int(digest, 16) + shifted)


def _text(rows: int, digest: int) -> str:
    return f"{rows}-{digest % _MODULUS:016x}"
