"""Elliptical slice as a kernel for NumPyro's own `MCMC`, on any model."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.infer.mcmc import MCMCKernel
from numpyro.infer.util import constrain_fn, initialize_model, potential_energy
from numpyro.util import is_prng_key

from priorly.models import Array, InputError, core_of

from .elliptical import elliptical_move
from .mixture import DEGREES_OF_FREEDOM, Mixture
from .slicing import UNIFORMS_PER_SLICE, Point, slice_ellipse


class Moments(NamedTuple):
    count: Array
    mean: Array
    scatter: Array

    def including(self, position: Array) -> "Moments":
        offset, count = position - self.mean, self.count + 1
        scatter = self.scatter + jnp.outer(offset, offset) * self.count / count
        return Moments(count, self.mean + offset / count, scatter)


class EllipticalState(NamedTuple):
    i: Array
    z: dict[str, Array]
    potential_energy: Array
    invalid_proposals: Array
    centre: Array
    root: Array
    moments: Moments
    rng_key: Array


def _gaussian_prior(site: dict) -> tuple[Array, Array]:
    """The mean and Cholesky factor of a site's prior, in its unconstrained coordinates."""
    core, shape = core_of(site["fn"]), jnp.shape(site["value"])
    if isinstance(core, dist.Normal | dist.LogNormal):
        mean, sd = (jnp.broadcast_to(each, shape).ravel() for each in (core.loc, core.scale))
        return mean, jnp.diag(sd)
    if isinstance(core, dist.MultivariateNormal):
        roots = jnp.broadcast_to(core.scale_tril, (*shape, shape[-1]))
        blocks = roots.reshape(-1, shape[-1], shape[-1])
        return jnp.broadcast_to(core.loc, shape).ravel(), jax.scipy.linalg.block_diag(*blocks)
    raise InputError(
        f"ellipse='prior' needs Gaussian priors, but {site['name']!r} is {type(core).__name__}. "
        "Use ellipse='fitted'."
    )


class EllipticalSlice(MCMCKernel):
    """Elliptical slice sampling, which needs no step size.

    Args:
        model: a NumPyro model with continuous latent sites.
        ellipse: "fitted" starts from the curvature at the mode and refits a Student-t during
            warm-up; choose it when the data are strong. "prior" takes the model's Gaussian priors
            and no gradient; choose it for a latent function under a weak likelihood.
    """

    def __init__(self, model: Callable, ellipse: Literal["fitted", "prior"] = "fitted") -> None:
        if ellipse not in ("fitted", "prior"):
            raise InputError(f"ellipse must be 'fitted' or 'prior', not {ellipse!r}.")
        self.model, self._ellipse, self._num_warmup = model, ellipse, 0

    @property
    def sample_field(self) -> str:
        return "z"

    def postprocess_fn(self, model_args: tuple, model_kwargs: dict) -> Callable:
        return lambda z: constrain_fn(self.model, model_args, model_kwargs, z, True)

    def init(
        self,
        rng_key: Array,
        num_warmup: int,
        init_params: Any,
        model_args: tuple,
        model_kwargs: dict,
    ) -> EllipticalState:
        if not is_prng_key(rng_key):
            states = [
                self.init(
                    key,
                    num_warmup,
                    jax.tree.map(itemgetter(i), init_params),
                    model_args,
                    model_kwargs,
                )
                for i, key in enumerate(rng_key)
            ]
            return jax.tree.map(lambda *chains: jnp.stack(chains), *states)
        self._num_warmup = num_warmup
        rng_key, start_key = jax.random.split(rng_key)
        arguments = {"model_args": model_args, "model_kwargs": model_kwargs}
        found, potential, *_ = initialize_model(
            start_key, self.model, **arguments, validate_grad=False
        )
        z = found.z if init_params is None else init_params
        position, unravel = ravel_pytree(z)
        if self._ellipse == "prior":
            model = handlers.substitute(
                self.model, constrain_fn(self.model, model_args, model_kwargs, z)
            )
            sites = handlers.trace(handlers.seed(model, start_key)).get_trace(
                *model_args, **model_kwargs
            )
            means, roots = zip(*(_gaussian_prior(sites[name]) for name in sorted(z)), strict=True)
            centre, root = jnp.concatenate(means), jax.scipy.linalg.block_diag(*roots)
        else:
            centre, root = _curvature_at_mode(lambda at: potential(unravel(at)), position)
            z = unravel(centre) if init_params is None else z
        centre, root = centre.astype(position.dtype), root.astype(position.dtype)
        moments = Moments(jnp.zeros((), position.dtype), centre, jnp.zeros_like(root))
        return EllipticalState(
            jnp.array(0), z, potential(z), jnp.array(0), centre, root, moments, rng_key
        )

    def sample(
        self, state: EllipticalState, model_args: tuple, model_kwargs: dict
    ) -> EllipticalState:
        if jnp.ndim(state.i):
            return jax.vmap(lambda chain: self.sample(chain, model_args, model_kwargs))(state)
        position, unravel = ravel_pytree(state.z)
        rng_key, *keys = jax.random.split(state.rng_key, 4)
        size, dtype = len(position), position.dtype
        normal = jax.random.normal(keys[0], (size,), dtype)
        angles = jax.random.uniform(keys[1], (UNIFORMS_PER_SLICE,), dtype)

        def evaluate(at: Array) -> Point:
            return Point(at, -potential_energy(self.model, model_args, model_kwargs, unravel(at)))

        def over_prior(point: Point) -> Point:
            white = jax.scipy.linalg.solve_triangular(
                state.root, point.position - state.centre, lower=True
            )
            return Point(point.position, point.log_density + white @ white / 2, point)

        point = Point(position, -state.potential_energy)
        if self._ellipse == "prior":
            moved, invalid = slice_ellipse(
                lambda at: over_prior(evaluate(at)),
                over_prior(point),
                state.centre,
                state.root @ normal,
                angles,
            )
            point = moved.cache
        else:
            inverse = jax.scipy.linalg.solve_triangular(
                state.root, jnp.eye(size, dtype=dtype), lower=True
            )
            zero = jnp.zeros(1, dtype)
            mixture = Mixture(zero, state.centre[None], state.root[None], inverse[None], zero)
            chi_square = jax.random.chisquare(keys[2], DEGREES_OF_FREEDOM + size, dtype=dtype)
            noise = {
                "component": 0.5,
                "chi_square": chi_square,
                "deviation": normal,
                "angles": angles,
            }
            point, invalid = elliptical_move(evaluate, point, mixture, noise)
            state = self._adapted(state, point.position)
        return state._replace(
            i=state.i + 1,
            z=unravel(point.position),
            potential_energy=-point.log_density,
            invalid_proposals=invalid,
            rng_key=rng_key,
        )

    def _adapted(self, state: EllipticalState, position: Array) -> EllipticalState:
        """Refit after an eighth, a quarter, half and all of the warm-up, then never again."""
        state = state._replace(moments=state.moments.including(position))

        def refitted() -> EllipticalState:
            count, mean, scatter = state.moments
            kept = 5.0 * len(position)
            covariance = (scatter + kept * state.root @ state.root.T) / (count + kept)
            centre = (count * mean + state.centre) / (count + 1)
            fresh = Moments(0 * count, centre, 0 * scatter)
            return state._replace(
                centre=centre, root=jnp.linalg.cholesky(covariance), moments=fresh
            )

        ends = jnp.array([self._num_warmup // part for part in (8, 4, 2, 1)])
        return jax.lax.cond(jnp.any(state.i + 1 == ends), refitted, lambda: state)


def _curvature_at_mode(potential: Callable, start: Array) -> tuple[Array, Array]:
    """By damped Newton steps, in JAX, since NumPyro may start its chains inside `pmap`."""

    def decomposed(at: Array) -> tuple[Array, Array]:
        values, vectors = jnp.linalg.eigh(jnp.nan_to_num(jax.hessian(potential)(at)))
        return jnp.maximum(jnp.abs(values), 1e-6), vectors

    def newton(_: int, at: Array) -> Array:
        values, vectors = decomposed(at)
        step = vectors @ (jax.grad(potential)(at) @ vectors / values)
        candidates = at - jnp.append(0.5 ** jnp.arange(24), 0).astype(at.dtype)[:, None] * step
        heights = jnp.nan_to_num(jax.lax.map(potential, candidates), nan=jnp.inf)
        return jnp.where(jnp.isfinite(step).all(), candidates[jnp.argmin(heights)], at)

    mode = jax.lax.fori_loop(0, 30, newton, start)
    values, vectors = decomposed(mode)
    return mode, jnp.linalg.qr((vectors / jnp.sqrt(values)).T, mode="r").T
