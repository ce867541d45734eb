"""priorly's default model as the peers read it, and their draws as priorly reports them."""

import json
from types import SimpleNamespace

import numpy as np

# priorly's default priors that do not adapt to the data.
SHAPE, CUTPOINT_SD = (0.4, 0.3), 5.0


def _with_arrays(fields):
    plain = ("level", "groups", "sigma_rate")
    return SimpleNamespace(**{k: v if k in plain else np.array(v) for k, v in fields.items()})


def read(path):
    with open(path) as file:
        return json.load(file, object_hook=_with_arrays)


def reported(model, draws):
    """`draws` has `slopes`, `level`, and `sd0`, `effects0` and perhaps `corr0` for each group."""
    found = {name: draws[name] for name in ("sigma", "shape") if name in draws}
    found["coef"] = (
        draws["slopes"] / model.sds if len(model.sds) else np.zeros((*draws["level"].shape, 0))
    )
    shift = found["coef"] @ model.means
    if "cutpoints" in draws:
        found["cutpoints"] = draws["cutpoints"] + shift[..., None]
    else:
        found["intercept"] = draws["level"] - shift
    sds = []
    for j, group in enumerate(model.groups):
        sd, effects = draws[f"sd{j}"].copy(), draws[f"effects{j}"].copy()
        if f"corr{j}" in draws:
            first, slope = sd[..., 0], sd[..., 1] * group.centre[1]
            sd[..., 0] = np.sqrt(first**2 - 2 * draws[f"corr{j}"] * first * slope + slope**2)
            effects[..., 0] -= effects @ group.centre
            found[f"corr{j}"] = draws[f"corr{j}"]
        found[f"effects{j}"] = effects
        sds.append(sd)
    return found | ({"sd": np.concatenate(sds, axis=2)} if sds else {})
