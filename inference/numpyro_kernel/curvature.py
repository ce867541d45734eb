"""A first Gaussian approximation of a density, found without leaving JAX."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from priorly.models import Array

from ..slicing import choose


def best_gaussian(potential: Callable, start: Array, key: Array) -> tuple[Array, Array]:
    """A centre and a root of a covariance, from the curvature along damped Newton steps.

    The highest point may lie in the neck of a funnel, where there is no mass. So, as in Pathfinder
    (Zhang and others), the step with the best evidence bound wins. It is all in JAX, since NumPyro
    may start its chains inside `pmap`.
    """
    normal = jax.random.normal(key, (24, len(start)), start.dtype)
    lengths = jnp.append(0.5 ** jnp.arange(24), 0).astype(start.dtype)

    def newton(carry: tuple, _: None) -> tuple[tuple, None]:
        at, best = carry
        values, vectors = jnp.linalg.eigh(jnp.nan_to_num(jax.hessian(potential)(at)))
        root = vectors / jnp.sqrt(jnp.maximum(jnp.abs(values), 1e-6))
        white = jax.grad(potential)(at) @ root
        candidates = at - lengths[:, None] * (root @ white)
        heights = jax.lax.map(potential, jnp.vstack([at + normal @ root.T, candidates]))
        around, along = jnp.split(jnp.where(jnp.isfinite(heights), heights, jnp.nan), [len(normal)])
        # A fall far beyond what the slope promises is rounding error, as in a huge log gamma.
        along = jnp.where(along[-1] - along <= 1 + 3 * lengths * (white @ white), along, jnp.inf)
        height = jnp.nanmedian(around)
        bound = jnp.log(jnp.linalg.norm(root, axis=0)).sum() - height
        best = choose(bound >= best[0], (bound, at, root), best)
        return (jnp.where(jnp.isfinite(white).all(), candidates[jnp.argmin(along)], at), best), None

    first = jnp.array(-jnp.inf, start.dtype), start, jnp.eye(len(start), dtype=start.dtype)
    return jax.lax.scan(newton, (start, first), length=30)[0][1][1:]
