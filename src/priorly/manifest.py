"""A fit's parts as JSON and arrays. Only the types listed here can be written or rebuilt.

Their names and fields are the file format: changing one needs a new format version and a migration.
"""

from dataclasses import fields, is_dataclass
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from priorly import inference, models
from priorly.data import Rows
from priorly.models import DescribedOnly, InputError, describe, kernels, likelihoods

_RECORDS: dict[str, Any] = {
    each.__name__: each
    for each in (
        Rows,
        DescribedOnly,
        inference.Check,
        inference.Sampled,
        inference.Verdict,
        models.Basis,
        models.BasisFunctions,
        models.GPPriors,
        models.InducingPoints,
        models.LinearPriors,
        models.Observed,
        models.Process,
        models.Scales,
        models.Summary,
        kernels.DotProduct,
        kernels.Matern,
        kernels.Periodic,
        kernels.Product,
        kernels.RationalQuadratic,
        kernels.SquaredExponential,
        kernels.Sum,
    )
}

# Each known distribution, with its constructor's arguments.
_DISTRIBUTIONS: dict[Any, tuple[str, ...]] = {
    dist.Beta: ("concentration1", "concentration0"),
    dist.Cauchy: ("loc", "scale"),
    dist.Chi2: ("df",),
    dist.ExpandedDistribution: ("base_dist", "batch_shape"),
    dist.Exponential: ("rate",),
    dist.FoldedDistribution: ("base_dist",),
    dist.Gamma: ("concentration", "rate"),
    dist.HalfCauchy: ("scale",),
    dist.HalfNormal: ("scale",),
    dist.InverseGamma: ("concentration", "rate"),
    dist.Laplace: ("loc", "scale"),
    dist.LeftTruncatedDistribution: ("base_dist", "low"),
    dist.LogNormal: ("loc", "scale"),
    dist.LogUniform: ("low", "high"),
    dist.Normal: ("loc", "scale"),
    dist.Pareto: ("scale", "alpha"),
    dist.StudentT: ("df", "loc", "scale"),
    dist.TwoSidedTruncatedDistribution: ("base_dist", "low", "high"),
    dist.Uniform: ("low", "high"),
    dist.Weibull: ("scale", "concentration"),
    models.Power: ("exponent",),
    models.SquareRoot: ("square",),
}


def _is_known(prior: Any) -> bool:
    parts = (getattr(prior, name) for name in _DISTRIBUTIONS.get(type(prior), ()))
    inner = (part for part in parts if isinstance(part, dist.Distribution))
    return type(prior) in _DISTRIBUTIONS and all(map(_is_known, inner))


def to_manifest(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON data for `value`, whose larger arrays are added to `arrays`."""

    def parts(names: Any) -> dict[str, Any]:
        return {name: to_manifest(getattr(value, name), arrays) for name in names}

    if isinstance(value, np.ndarray | np.generic | jax.Array):
        value = np.asarray(value)
        if value.size < 2:
            return {
                "values": value.ravel().tolist(),
                "shape": value.shape,
                "dtype": value.dtype.name,
            }
        arrays[f"array{len(arrays)}"] = value
        return {"array": f"array{len(arrays) - 1}"}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dist.Distribution):
        if not _is_known(value):
            return to_manifest(DescribedOnly(describe(value)), arrays)
        return {"distribution": type(value).__name__, "fields": parts(_DISTRIBUTIONS[type(value)])}
    if any(value is known for known in likelihoods.LIKELIHOODS.values()):
        return {"likelihood": value.name}
    if _RECORDS.get(type(value).__name__) is type(value):
        names = [each.name for each in fields(value)] if is_dataclass(value) else value._fields
        return {"record": type(value).__name__, "fields": parts(names)}
    if isinstance(value, dict):
        return {"fields": {name: to_manifest(each, arrays) for name, each in value.items()}}
    if isinstance(value, tuple):
        return [to_manifest(each, arrays) for each in value]
    raise InputError(
        f"A saved fit holds no code, so it cannot hold your own {type(value).__name__}."
    )


def from_manifest(data: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(data, list):
        return tuple(from_manifest(each, arrays) for each in data)
    if not isinstance(data, dict):
        return data
    if "array" in data:
        return arrays[data["array"]]
    if "values" in data:
        return np.array(data["values"], dtype=data["dtype"]).reshape(data["shape"])
    if "likelihood" in data:
        return likelihoods.LIKELIHOODS[data["likelihood"]]
    parts = {name: from_manifest(each, arrays) for name, each in data["fields"].items()}
    if "distribution" in data:
        kind = {each.__name__: each for each in _DISTRIBUTIONS}[data["distribution"]]
        return jax.tree.map(lambda leaf: np.asarray(leaf, dtype=float), kind(**parts))
    return _RECORDS[data["record"]](**parts) if "record" in data else parts
