"""Saved fits: one versioned netCDF file, of data only."""

import json
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

from priorly import __version__
from priorly.data import Encoding
from priorly.models import InputError, numerics
from priorly.reports import write_atomically

from .gp_fit import GPFit
from .linear_fit import LinearFit
from .manifest import from_manifest, to_manifest
from .result import Fit

FORMAT_VERSION = 1
_KINDS: dict[str, Any] = {"linear": LinearFit, "gp": GPFit}


def save(fit: Fit, path: str | PathLike) -> Path:
    # The draws are stored where ArviZ expects them, so the manifest only names them.
    names: Any = {part: tuple(getattr(fit.sampled, part)) for part in ("posterior", "stats")}
    sampled = replace(fit.sampled, **names)
    parts = {each.name: getattr(fit, each.name) for each in fields(fit) if each.name != "encoding"}
    arrays: dict[str, Any] = {}
    manifest = {
        "kind": next(name for name, kind in _KINDS.items() if isinstance(fit, kind)),
        "encoding": fit.encoding.to_dict(),
        "fit": to_manifest(parts | {"sampled": sampled}, arrays),
    }
    tree = fit.build_idata()
    variables = {
        name: ([f"{name}_{axis}" for axis in range(each.ndim)], each)
        for name, each in arrays.items()
    }
    tree["priorly"] = xr.Dataset(variables, attrs={"manifest": json.dumps(manifest)})
    tree.attrs = {"priorly_format": FORMAT_VERSION, "priorly_version": __version__}
    checksums = {
        node.path: {
            name: {"fletcher32": True} for name, each in node.data_vars.items() if each.size
        }
        for node in tree.children.values()
    }
    return write_atomically(
        path, lambda to: tree.to_netcdf(to, engine="h5netcdf", encoding=checksums)
    )


def _open(path: Path) -> xr.DataTree:
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="access") as tree:
            version = tree.attrs.get("priorly_format")
            if version == FORMAT_VERSION:
                return tree.load()
    except Exception as error:  # HDF5 reports damage through many kinds of exception.
        raise InputError(
            f"{path} is not a saved fit, or is truncated or damaged. ({error})"
        ) from None
    if version is None:
        raise InputError(f"{path} is a netCDF file, but not a fit that priorly saved.")
    raise InputError(
        f"{path} has format {version}, and this priorly reads up to {FORMAT_VERSION}. Upgrade "
        "priorly to open it."
    )


@numerics()
def load(path: str | PathLike) -> Any:
    """Open a fit that `Fit.save` wrote. Nothing in the file is run."""
    tree = _open(Path(path).expanduser())
    try:
        manifest = json.loads(tree["priorly"].attrs["manifest"])
        parts = from_manifest(
            manifest["fit"],
            {str(name): each.to_numpy() for name, each in tree["priorly"].data_vars.items()},
        )
        sampled = parts["sampled"]
        parts["sampled"] = replace(
            sampled,
            posterior={name: tree["posterior"][name].to_numpy() for name in sampled.posterior},
            stats={name: tree["sample_stats"][name].to_numpy() for name in sampled.stats},
        )
        return _KINDS[manifest["kind"]](Encoding.from_dict(manifest["encoding"]), **parts)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged: {error!r}. Fit the model again.") from None
