"""Priors that the user states for single coefficients, in the coefficients' own units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import biject_to, constraints
from scipy import sparse

from ..errors import InputError
from ..hyperparameters import Hyper, core_of, describe_all, is_improper, is_inferred, resolve
from ..priors import Flat, Gaussian
from ..priors.named import NamedPriors
from ..reparameterized import Coordinates, Reparameterized
from ..runtime import Array
from .basis import Basis, identity, last_rows

if TYPE_CHECKING:
    from .coefficients import Coefficients


class OwnPrior(NamedTuple):
    """The coefficients at `rows` follow `prior`. `errors` only precondition them."""

    rows: Array
    prior: Hyper
    errors: Array


def supported(prior: dist.Distribution, location: Array, spread: Array) -> Coordinates:
    """Onto a prior's support. Where that is every number, they are scaled to the posterior."""
    if getattr(prior.support, "base_constraint", prior.support) is constraints.real:
        return Coordinates.scaled(location, spread)
    onto = biject_to(prior.support)
    return Coordinates(
        onto,
        onto.inv,
        lambda free: jnp.sum(onto.log_abs_det_jacobian(free, onto(free))),
        onto.inverse_shape(prior.shape()),
    )


def with_own_priors(site: Reparameterized, named: Sequence[OwnPrior]) -> Reparameterized:
    """`site` is of all the coefficients, but neither moves nor reads the named ones."""
    maps = [site.coordinates, *(supported(each.prior, 0.0, each.errors) for each in named)]
    ends = np.cumsum([math.prod(each.free_shape) for each in maps])

    def filled(parts: Sequence[Array]) -> Array:
        coef = jnp.asarray(parts[0])
        for each, own in zip(named, parts[1:], strict=True):
            coef = coef.at[each.rows].set(own)
        return coef

    def split(free: Array) -> list[tuple[Coordinates, Array]]:
        return list(zip(maps, jnp.split(free, ends[:-1]), strict=True))

    def to_free(coef: Array) -> Array:
        parts = [coef, *(jnp.asarray(coef)[each.rows] for each in named)]
        return jnp.concatenate([each.to_free(own) for each, own in zip(maps, parts, strict=True)])

    def log_density(coef: Array) -> Array:
        own = (each.prior.log_prob(jnp.asarray(coef)[each.rows]).sum() for each in named)
        return site.log_prob(coef) + sum(own)

    def draw(key: Array) -> Array:
        pairs = zip(
            [site, *(x.prior for x in named)], jax.random.split(key, len(maps)), strict=True
        )
        return filled([each.sample(own) for each, own in pairs])

    coordinates = Coordinates(
        lambda free: filled([each.to_value(own) for each, own in split(free)]),
        to_free,
        lambda free: sum(each.log_determinant(own) for each, own in split(free)),
        (int(ends[-1]),),
    )
    return Reparameterized(log_density, draw, coordinates, site.event_shape)


def real_prior(name: str, stated: Any, shape: tuple[int, ...] = ()) -> Hyper:
    """A number or a proper distribution, or None for a flat prior."""
    if isinstance(stated, Flat):
        return None
    prior = resolve(name, stated, shape, positive=False)
    if is_improper(prior):
        raise InputError(f"The prior on {name} must be proper, or else priors.Flat().")
    return prior


def _stated(names: Sequence[str], named: NamedPriors) -> list[tuple[np.ndarray, Hyper]]:
    """Coefficients' positions, with their prior."""
    own = {j: named.get(f"coef[{name}]") for j, name in enumerate(names)}
    found = [
        (np.array([j]), real_prior(f"coef[{names[j]}]", each, (1,)))
        for j, each in own.items()
        if each is not None
    ]
    rest = np.array([j for j, each in own.items() if each is None])
    if len(rest) and (shared := named.get("coef")) is not None:
        found.append((rest, real_prior("coef", shared, rest.shape)))
    elif names:
        named.get("coef")
    return found


def with_named_coefficients(
    term: "Coefficients", names: Sequence[str], named: NamedPriors
) -> "Coefficients":
    """The other coefficients keep the prior that they had.

    Fixed, flat and normal priors become part of the basis where they can, so that every sampler
    takes them.
    """
    if not (stated := _stated(names, named)):
        return term
    matrix, centre = sparse.csc_array(term.basis.matrix), np.array(term.centre)
    sizes = abs(matrix) @ term.errors
    sizes = np.where(sizes > 0, sizes, 1.0)
    is_free = ~np.isin(np.arange(len(names)), np.concatenate([rows for rows, _ in stated]))
    is_flat, is_own = np.arange(matrix.shape[1]) < term.flats, is_free[last_rows(matrix)]
    matrix = sparse.csc_array(sparse.diags_array(1.0 * is_free) @ matrix)
    is_kept = np.where(is_flat, is_own, abs(matrix).sum(axis=0) > 0)
    flat, penalized = (
        [(matrix[:, chosen], term.errors[chosen])]
        for chosen in (np.flatnonzero(is_kept & each) for each in (is_flat, ~is_flat))
    )
    prior = term.prior if (is_kept & ~is_flat).any() else Gaussian(np.ones(()), mean=None)
    takes_normals = prior.is_gaussian and prior.ratio is None and not is_inferred(prior.scale)
    units, own = sparse.csc_array(identity(len(names))), []
    for rows, each in stated:
        core = core_of(each)
        centre[rows] = 0.0
        if each is None:
            flat.append((units[:, rows], sizes[rows]))
        elif not is_inferred(each):
            centre[rows] = each
        elif type(core) is dist.Normal and takes_normals:
            centre[rows], lengths = core.loc, np.broadcast_to(core.scale / prior.scale, rows.shape)
            penalized.append((units[:, rows] * lengths, sizes[rows] / lengths))
        else:
            own.append(OwnPrior(rows, each, sizes[rows]))
    columns, parts = zip(*flat, *penalized, strict=True)
    flats, errors = sum(len(each) for _, each in flat), np.concatenate(parts)
    return replace(
        term,
        prior=prior if len(errors) > flats else Flat(),
        basis=Basis(sparse.hstack(columns, format="csc")),
        centre=centre,
        errors=errors,
        flats=flats,
        named=tuple(own),
    )


def is_coefficient(key: str) -> bool:
    return key.partition("[")[0] in ("coef", "intercept")


def with_stated_coefficients(words: dict[str, str], priors: Mapping[str, Any]) -> dict[str, str]:
    """A model's priors in words, with those that the user named for coefficients as stated."""
    stated = {key: each for key, each in priors.items() if is_coefficient(key)}
    own = describe_all({k: v for k, v in stated.items() if not isinstance(v, Flat)})
    words = words | dict.fromkeys(stated, "Flat()") | own
    if "coef" in words and any(key.startswith("coef[") for key in stated):
        words["coef"] += "; unless named below"
    return words
