"""Compiled code belongs to the class that it was compiled for, and never fills the process."""

import subprocess
import sys
from dataclasses import dataclass, make_dataclass

import jax
import numpy as np
import pytest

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


CROWDED = """
import mmap, numpy as np
from priorly.models import compiled, numerics
from priorly.models.compiled_code import count_mappings

limit = int(open("/proc/sys/vm/max_map_count").read())
scaled = numerics()(compiled(lambda x: np.arange(len(x)) @ (x * x).cumsum()))
scaled(np.ones(1))
taken = [mmap.mmap(-1, 4096) for _ in range(limit - count_mappings() - 300)]
print(sum(float(scaled(np.ones(size))) > 0 for size in range(2, 42)))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits memory mappings")
def test_a_process_near_its_limit_of_mappings_goes_on_compiling():
    with open("/proc/sys/vm/max_map_count") as file:
        if int(file.read()) > 2**20:
            pytest.skip("this system's limit is out of reach")
    done = subprocess.run([sys.executable, "-c", CROWDED], capture_output=True, text=True)
    assert done.stdout.split() == ["40"], done.stderr
