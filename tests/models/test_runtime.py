"""Compiled code belongs to the class that it was compiled for."""

from dataclasses import dataclass, make_dataclass

import jax
import numpy as np

from priorly.models import compiled, static
from priorly.models.runtime import as_pytree


def test_classes_with_the_same_fields_never_share_compiled_code():
    """JAX confuses two equal structures only when their hashes meet, so this takes many."""
    classes = [make_dataclass(f"Part{k}", ["x"], namespace={"k": k}) for k in range(100)]
    parts = [as_pytree(each(np.float32(1))) for each in classes]
    assert jax.tree.structure(parts[0]) != jax.tree.structure(parts[1])
    scaled = compiled(lambda part: part.x * part.k)
    assert [scaled(part) for part in parts] == list(range(100))


def test_static_fields_shape_the_code_and_the_rest_are_traced():
    @dataclass(frozen=True)
    class Power:
        order: int = static(2)
        base: float = 3.0

    assert jax.tree.leaves(as_pytree(Power())) == [3.0]
    assert jax.tree.map(np.negative, Power(5, 2.0)) == Power(5, -2.0)
    assert jax.tree.structure(Power(2)) != jax.tree.structure(Power(3))
