"""Format 1's manifest, rewritten as format 2's. This knows no class, so no change can break it."""

from typing import Any

import numpy as np

Json = Any
Arrays = dict[str, np.ndarray]

# Records that format 2 holds under another name, with their fields' leading underscores gone.
_RENAMED = {
    "Rows": "rows",
    "Summary": "summary",
    "DescribedOnly": "described prior",
    "Check": "check",
    "Sampled": "sampling",
    "Verdict": "verdict",
    "Basis": "hilbert basis",
    "BasisFunctions": "basis functions",
    "InducingPoints": "inducing points",
    "DotProduct": "dot product kernel",
    "Matern": "matern kernel",
    "Periodic": "periodic kernel",
    "Product": "product of kernels",
    "RationalQuadratic": "rational quadratic kernel",
    "SquaredExponential": "squared exponential kernel",
    "Sum": "sum of kernels",
}


def _part(name: str, /, **fields: Json) -> Json:
    return {"part": name, "fields": fields}


def _renamed(data: Json) -> Json:
    if isinstance(data, list):
        return [_renamed(each) for each in data]
    if not isinstance(data, dict) or "fields" not in data:
        return data
    fields = {name.lstrip("_"): _renamed(each) for name, each in data["fields"].items()}
    if data.get("record") in _RENAMED:
        return _part(_RENAMED[data["record"]], **fields)
    return data | {"fields": fields}


def _array(data: Json, arrays: Arrays) -> np.ndarray:
    if "array" in data:
        return arrays[data["array"]]
    return np.array(data["values"], dtype=data["dtype"]).reshape(data["shape"])


def _stored(value: np.ndarray, arrays: Arrays) -> Json:
    arrays[name := f"migrated{len(arrays)}"] = np.asarray(value)
    return {"array": name}


def _gp(fit: Json, encoding: Json) -> Json:
    """Its priors were saved only once they had met the data, so it has no spec."""
    process = fit["process"]["fields"]
    own, data = process["priors"]["fields"], process["data"]
    parameters = {name: own[name] for name in ("sigma", "df") if own[name] is not None}
    likelihood = _part(f"{own['likelihood']['likelihood']} likelihood", **parameters)
    term = _part("gaussian process", kernel=own["kernel"], mean=own["mean"])
    notes = [
        f"Input {name!r} is constant, so its effect cannot be estimated."
        for name, known in encoding["inputs"].items()
        if known["kind"] != "category" and known["low"] == known["high"]
    ]
    return {
        "spec": None,
        "model": _part("model", terms=[term], likelihood=likelihood),
        "notes": notes,
        "summary": None,
        "approximation": data if "part" in data else None,
    }


def _is_default_ratio(own: Json, count: int, rows: int, weight: float, arrays: Arrays) -> bool:
    ratio = own["scales"]["fields"]["ratio"] or {}
    if ratio.get("distribution") != "HalfCauchy" or not own["standardized"]:
        return False
    nonzero = min(max(1.0, min(count / 10, rows / 5)), count / 2)
    typical = {
        "gaussian": count**-0.5,
        "laplace": (2 * count) ** -0.5,
        "horseshoe": nonzero / (count - nonzero) / np.sqrt(rows),
    }[own["family"]]
    return bool(
        np.isclose(_array(ratio["fields"]["scale"], arrays) * np.sqrt(weight / rows), typical)
    )


def _linear_spec(own: Json, summary: Json, arrays: Arrays) -> Json:
    """What the user must have stated, for `update` to bind again."""
    basis, penalized, mean, root = (
        _array(own[name], arrays) for name in ("basis", "penalized", "mean", "root")
    )
    scales, standardize = own["scales"]["fields"], own["standardized"]
    stated = {name: scales[name] for name in ("scale", "ratio") if scales[name] is not None}
    weight = _array(summary["factor"], arrays)[0, 0] ** 2
    if stated and _is_default_ratio(own, int(penalized.sum()), summary["rows"], weight, arrays):
        stated = {}
    if root.ndim == 2:
        stated |= {"mean": _stored(mean, arrays), "cov": _stored(root @ root.T, arrays)}
        standardize = False
    elif mean.any():
        stated["mean"] = _stored(basis @ (mean / root), arrays)
    flat = [own["columns"][np.flatnonzero(each)[-1]] for each in basis.T[~penalized]]
    return _part(
        "linear spec",
        prior=_part(f"{own['family']} prior", **stated),
        sigma=None if own["noise_floor"] else scales["sigma"],
        intercept=own["intercept"],
        standardize=standardize,
        unpenalized=list(dict.fromkeys(flat)) if penalized.any() else [],
    )


def _linear(fit: Json, arrays: Arrays) -> Json:
    own, summary = fit["in_force"]["fields"], fit["compressed_rows"]["fields"]
    basis, penalized, mean, root = (
        _array(own[name], arrays) for name in ("basis", "penalized", "mean", "root")
    )
    factor, scales = _array(summary["factor"], arrays), own["scales"]["fields"]
    # Format 2 has the flat weights first, and an upper triangular root within the basis.
    if root.ndim == 2:
        matrix = np.flip(np.linalg.cholesky(np.flip(root @ root.T)))
    else:
        matrix = (basis * root)[:, np.argsort(penalized, kind="stable")]
    means = _array(summary["origin"], arrays) + factor[0, 1:] / factor[0, 0]
    error = (np.linalg.norm(factor[1:, -1]) or 1.0) / np.sqrt(summary["rows"])
    lengths = np.linalg.norm(factor[1:, 1:-1] @ matrix, axis=0)
    intercept = _part(
        "intercept",
        prior=None,
        means=_stored(means[:-1], arrays),
        guess=float(means[-1]),
        spread=float(error / abs(factor[0, 0])),
    )
    stated = {name: scales[name] for name in ("scale", "ratio") if scales[name] is not None}
    term = _part(
        "coefficients",
        prior=_part(f"{own['family']} prior", **stated),
        basis=_part("basis", matrix=_stored(matrix, arrays)),
        centre=_stored(basis @ mean, arrays),
        errors=_stored(error / np.maximum(lengths, 1e-30), arrays),
        intercept=intercept if own["intercept"] else None,
        flats=int((~penalized).sum()),
        standardized=own["standardized"],
        correlated=root.ndim == 2,
    )
    likelihood = _part("gaussian likelihood", sigma=scales["sigma"], noise_floor=own["noise_floor"])
    return {
        "spec": _linear_spec(own, summary, arrays),
        "model": _part("model", terms=[term], likelihood=likelihood),
        "notes": own["notes"],
        "summary": fit["compressed_rows"],
        "approximation": None,
    }


def upgrade(manifest: Json, arrays: Arrays) -> Json:
    """Adds to `arrays`. The encoding has a version of its own, and upgrades itself."""
    fit, encoding = _renamed(manifest["fit"])["fields"], manifest["encoding"]
    own = _linear(fit, arrays) if manifest["kind"] == "linear" else _gp(fit, encoding)
    same = {name: fit[name] for name in ("rows", "num_rows", "fingerprint", "seed")}
    return own | same | {"sampling": fit["sampled"], "encoding": encoding}
