"""`fit`: from a model and a table to a checked posterior."""

from typing import Any

from priorly.inference import Settings, as_sampler
from priorly.models import GP, InputError, Linear, numerics

from .gp_fit import GPFit
from .linear_fit import LinearFit
from .problems import GPProblem, linear_problem, require_model
from .progress import progress_bar
from .result import warn_if_failed


@numerics()
def fit(
    model: Linear | GP,
    data: Any,
    y: Any = None,
    *,
    sampler: Any = "auto",
    num_chains: int = 4,
    num_samples: int | None = None,
    num_warmup: int | None = None,
    seed: int = 0,
    progress: Any = None,
    missing: str = "error",
    weights: Any = None,
    exposure: Any = None,
    scheduler: str | None = None,
) -> Any:
    """Sample a model's posterior and check the draws. Returns a `Fit`.

    Args:
        model: a `Linear` or a `GP`.
        data: a dataframe, a file's path, or an array with a row for each observation.
        y: a formula such as "price ~ .", or the response's values.
        sampler: "auto", "nuts", "elliptical", "gibbs", "metropolis", "surrogate" or "exact", or an
            object from `priorly.inference` with that sampler's options.
        num_samples: draws for each chain. If omitted, the chains grow until they are long enough.
        progress: whether to show a bar on long work, or a function of the stage and its fraction.
        missing: "error", or "drop" to leave out rows that lack a value that the model uses.
        weights: each row's precision, as values or a column's name: its noise is sigma / √weight.
        exposure: for counts, what each row's rate is multiplied by.
        scheduler: the address of a Dask cluster that should read and summarise the file.
    """
    require_model(model)
    if y is None:
        raise InputError(
            "Give a formula such as 'y ~ .', or the response's values, after the data."
        )
    options = {"missing": missing, "weights": weights, "exposure": exposure}
    with progress_bar(progress) as show:
        settings = Settings(as_sampler(sampler), num_chains, num_samples, num_warmup, seed, show)
        if isinstance(model, Linear):
            table, priors = linear_problem(
                model, data, y, progress=show, scheduler=scheduler, **options
            )
            return warn_if_failed(LinearFit.of(table, priors, settings))
        if scheduler is not None:
            raise InputError("A scheduler summarises rows for a linear model. A GP cannot use one.")
        return warn_if_failed(GPFit.of(model, GPProblem.of(model, data, y, **options), settings))
