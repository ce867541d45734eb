"""A GP's priors in force, once its kernel and defaults have met the data."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist

from .errors import InputError, name_hint
from .gp import GP, GPPriors
from .hyper import Power, core_of, is_improper, log_normal, resolve
from .kernels import DotProduct, Elementary, Kernel, Periodic, Product, Sum


class Inputs(NamedTuple):
    """The columns of X. A category has several columns but one term."""

    X: np.ndarray
    columns: tuple[str, ...]
    terms: tuple[str, ...]
    sources: tuple[tuple[str, ...], ...]

    def chosen(self, wanted: Any) -> list[int]:
        """Columns by the name of a term, column or input, or by a term's position."""
        if wanted is None:
            return list(range(len(self.columns)))
        terms, chosen = list(dict.fromkeys(self.terms)), []
        for each in [wanted] if isinstance(wanted, str | int) else wanted:
            name = (
                terms[each]
                if isinstance(each, int | np.integer) and 0 <= each < len(terms)
                else each
            )
            found = [
                j
                for j, pair in enumerate(zip(self.terms, self.columns, strict=True))
                if name in pair
            ]
            found = found or [j for j, sources in enumerate(self.sources) if name in sources]
            if not found:
                hint = name_hint(each, terms)
                raise InputError(
                    f"The kernel names {each!r}, which is not among the inputs. {hint}"
                )
            chosen += [j for j in found if j not in chosen]
        return chosen


def term_labels(priors: GPPriors, terms: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    """For each hyperparameter that has a value for each input, the inputs' names."""
    return {
        leaf.site(name): tuple(dict.fromkeys(terms[j] for j in leaf.columns))
        for leaf in priors.kernel.leaves()
        for name in ("lengthscale", "period")
        if name in leaf.parameters and not leaf.shared
    }


def per_input(leaf: Elementary, values: np.ndarray) -> np.ndarray:
    """A spread for each column, combined into one for each of a bound kernel's lengthscales."""
    if leaf.shared:
        return np.sqrt(np.mean(values**2))
    return np.sqrt(np.bincount(leaf._groups or (), values**2))


def _require_proper(site: str, parameter: str, prior: Any) -> None:
    """A GP's likelihood levels off at both ends of a lengthscale, and as a variance vanishes."""
    core = core_of(prior)
    is_flat = isinstance(core, Power) and np.all(core.exponent == 0)
    if is_improper(prior) and not (is_flat and parameter in ("amplitude", "sigma")):
        raise InputError(
            f"With an improper prior on {site}, a GP's posterior is improper too. "
            "Use a proper one, such as LogNormal, or the default."
        )


def _bind_leaf(leaf: Elementary, inputs: Inputs, spread: float | None) -> Elementary:
    """`spread` is the typical amplitude, or None where another factor carries the amplitude."""
    columns = inputs.chosen(leaf.columns)
    varying = [j for j in columns if np.ptp(inputs.X[:, j])]
    # A constant column has no units for a default to follow, and says nothing.
    columns = varying if leaf.lengthscale is None and not isinstance(leaf, DotProduct) else columns
    if not columns:
        raise InputError("A GP needs an input that varies, but its kernel has none.")
    terms = list(dict.fromkeys(inputs.terms[j] for j in columns))
    groups = tuple(terms.index(inputs.terms[j]) for j in columns)
    leaf = replace(leaf, columns=tuple(columns), _groups=groups)
    X = inputs.X[:, columns]
    sds = per_input(leaf, np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0))

    # Distances grow as the root of the dimension, and so does the default lengthscale.
    reach = sds * np.sqrt(len(terms))
    defaults: dict[str, Any] = {
        "lengthscale": log_normal(1.5 * reach, 1.5),
        "amplitude": 1.0 if spread is None else log_normal(spread, 1.0),
        "alpha": log_normal(2.0, 1.0),
    }
    if isinstance(leaf, Periodic):
        cycles = max(len(np.unique(X[:, 0])) / 2, 4)
        defaults["lengthscale"] = log_normal(np.ones_like(sds) * np.sqrt(len(terms)), 0.75)
        defaults["period"] = log_normal(np.sqrt(12 / cycles) * sds, np.log(cycles) / 4)
    if isinstance(leaf, DotProduct):
        adaptive = leaf.lengthscale is None and leaf.amplitude is None
        defaults["lengthscale"] = reach if adaptive else 1.0
        leaf = replace(leaf, _centre=X.mean(axis=0) * adaptive)
        if spread is not None and leaf.lengthscale is not None:
            defaults["amplitude"] = log_normal(spread, 3.0)
    resolved = {}
    for name in leaf.parameters:
        stated = getattr(leaf, name)
        shape = np.shape(sds) if name in ("lengthscale", "period") else ()
        resolved[name] = resolve(
            leaf.site(name), defaults[name] if stated is None else stated, shape
        )
        _require_proper(leaf.site(name), name, resolved[name])
    return replace(leaf, **resolved)


def _bind(kernel: Any, inputs: Inputs, spread: float | None, prefixes: list[str]) -> Kernel:
    if isinstance(kernel, Sum):
        return Sum(tuple(_bind(part, inputs, spread or 1.0, prefixes) for part in kernel.parts))
    if not isinstance(kernel, Product):
        return _bind_leaf(replace(kernel, _prefix=prefixes.pop(0)), inputs, spread)
    amplitudes = [getattr(part, "amplitude", None) for part in kernel.parts]
    if sum(not isinstance(each, int | float | None) for each in amplitudes) > 1:
        raise InputError("A product of kernels has one amplitude. Give it to one of the factors.")
    sums = [i for i, part in enumerate(kernel.parts) if isinstance(part, Sum)]
    stated = [i for i, each in enumerate(amplitudes) if each is not None]
    carrier = (stated or sums or [0])[0]
    return Product(
        tuple(
            _bind(part, inputs, spread if i == carrier else None, prefixes)
            for i, part in enumerate(kernel.parts)
        )
    )


def _prefixes(kernel: Kernel) -> list[str]:
    leaves = list(kernel.leaves())
    if len(leaves) == 1:
        return [""]
    names = [
        leaf.name or re.sub(r"(?<=.)([A-Z])", r"_\1", type(leaf).__name__).lower()
        for leaf in leaves
    ]
    counts, seen = Counter(names), Counter[str]()
    for i, (leaf, name) in enumerate(zip(leaves, names, strict=True)):
        seen[name] += 1
        if counts[name] > 1 and leaf.name is None:
            names[i] = f"{name}{seen[name]}"
    for name, count in Counter(names).items():
        if count > 1 or not re.fullmatch(r"\w[\w .-]*", str(name)):
            raise InputError(
                f"Each kernel needs a name of its own, of letters and digits: not {name!r}."
            )
    return [f"{name}_" for name in names]


def find_term(kernel: Kernel, component: str) -> int:
    """The position of the term of a sum that holds the kernel of this name."""
    names = [[leaf.site("")[:-1] or leaf.name for leaf in term.leaves()] for term in kernel.terms()]
    for position, own in enumerate(names):
        if component in own:
            return position
    known = ", ".join(repr(own[0]) for own in names if own[0]) or "none that is named"
    raise InputError(f"The kernel has no term named {component!r}. It has {known}.")


def gp_priors(model: GP, inputs: Inputs, y: np.ndarray | None, size: np.ndarray) -> GPPriors:
    """Without `y`, the defaults are those for a function of mean 0 and sd 1."""
    likelihood = model.likelihood
    centre, spread = (0.0, 1.0) if y is None else likelihood.typical(y, size)
    amplitudes = [[leaf.amplitude for leaf in term.leaves()] for term in model.kernel.terms()]
    adapts = any(all(each is None for each in term) for term in amplitudes)
    if not spread and (adapts or model.sigma is None or model.mean is None):
        cause = "There is only one row" if len(size) == 1 else "The response is constant"
        raise InputError(
            f"{cause}, so the default priors have no scale to follow. "
            "State the amplitude, sigma and mean, or add rows that differ."
        )
    kernel = _bind(model.kernel, inputs, spread or 1.0, _prefixes(model.kernel))
    usual_mean = dist.Normal(np.float64(centre), np.float64(spread), validate_args=False)
    mean = resolve("mean", usual_mean if model.mean is None else model.mean, positive=False)
    sigma = df = None
    if likelihood.has_sigma:
        usual_sigma = log_normal(0.3 * (spread or 1.0) * np.sqrt(np.median(size)), 1.25)
        sigma = resolve("sigma", usual_sigma if model.sigma is None else model.sigma)
        _require_proper("sigma", "sigma", sigma)
    if hasattr(likelihood, "df"):
        df = resolve("df", dist.Pareto(2.5, 1.0) if likelihood.df is None else likelihood.df)
        _require_proper("df", "df", df)
    return GPPriors(type(likelihood), kernel, mean, sigma, df)
