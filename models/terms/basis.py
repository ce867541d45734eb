"""The linear map from a prior's weights to the user's coefficients."""

from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from scipy import sparse
from scipy.sparse.linalg import splu

from ..columns import Matrix
from ..reparameterized import Coordinates
from ..runtime import Array

# SciPy's sparse arrays cost more than they save below this size.
_MAX_DENSE_ROWS = 200


def dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def compact(matrix: Matrix) -> Matrix:
    if matrix.shape[0] > _MAX_DENSE_ROWS:
        return sparse.csc_array(matrix)
    # One layout, so that products round alike before and after saving.
    return np.ascontiguousarray(dense(matrix))


def identity(size: int) -> Matrix:
    return np.eye(size) if size <= _MAX_DENSE_ROWS else sparse.eye_array(size, format="csc")


def last_rows(matrix: Matrix) -> np.ndarray:
    """For each column, the last row in which it is not zero: the coefficient to name it after."""
    rows, columns = matrix.nonzero()
    last = np.zeros(matrix.shape[1], dtype=int)
    np.maximum.at(last, columns, rows)
    return last


def shortest_solution(matrix: Matrix, values: np.ndarray) -> np.ndarray:
    """The least w with matrix · w = values, for each column of `values`."""
    if not sparse.issparse(matrix):
        return np.linalg.lstsq(matrix, values, rcond=0)[0]
    rows = np.unique(matrix.nonzero()[0])
    used = matrix[rows]
    return used.T @ splu((used @ used.T).tocsc()).solve(values[rows])


class Echelon(NamedTuple):
    """The weights `pivots`, which the coefficients `rows` determine, and the `surplus` ones.

    One weight for every level of a category is one too many. `dense` is None where each weight
    makes one coefficient, and `source` then says which of the pivots makes each, or -1.
    """

    rows: Array
    pivots: Array
    surplus: Array
    diagonal: Array
    source: Array
    dense: Array | None

    def coordinates(self, centre: Array, surplus: Array) -> Coordinates:
        """From the pivots' weights to the coefficients, given the surplus weights."""
        if self.dense is not None:
            columns = jnp.asarray(self.dense)[:, self.pivots]
            centre = centre + jnp.asarray(self.dense)[:, self.surplus] @ surplus

        def to_coefficients(weights: Array) -> Array:
            if self.dense is not None:
                return centre + columns @ weights
            return centre + jnp.append(self.diagonal * weights, 0.0)[self.source]

        def to_weights(coefficients: Array) -> Array:
            own = jnp.asarray(coefficients - centre)[self.rows]
            if self.dense is not None:
                return solve_triangular(columns[self.rows], own)
            return own / self.diagonal

        log_determinant = jnp.log(jnp.abs(self.diagonal)).sum()
        return Coordinates(to_coefficients, to_weights, lambda _: log_determinant, self.rows.shape)


@jax.tree_util.register_pytree_node_class
class Basis:
    """Coefficients by weights. Compiled code sees only its `echelon`, which is made on demand."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = compact(matrix)

    @cached_property
    def echelon(self) -> Echelon:
        height, width = self.matrix.shape
        rows, pivots = np.unique(last_rows(self.matrix), return_index=True)
        source = np.full(height, -1)
        source[rows] = np.arange(len(rows))
        matrix, surplus = sparse.csc_array(self.matrix), np.setdiff1d(np.arange(width), pivots)
        diagonal = matrix[rows][:, pivots].diagonal()
        whole = None if matrix.count_nonzero() == len(rows) else matrix.toarray()
        return Echelon(rows, pivots, surplus, diagonal, source, whole)

    def tree_flatten(self) -> tuple[tuple[Echelon], None]:
        return (self.echelon,), None

    @classmethod
    def tree_unflatten(cls, _: None, parts: tuple[Echelon]) -> "Basis":
        basis = cls.__new__(cls)
        [basis.echelon] = parts
        return basis

    def names_in(self, names: tuple[str, ...], chosen: slice) -> list[str]:
        """Of the coefficients that the chosen weights make."""
        return [names[j] for j in np.unique(self.matrix[:, chosen].nonzero()[0])]
