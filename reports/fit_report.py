"""What the report on one fit says, section by section."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from priorly.models import InputError

from . import chain_plots, effect_plots, group_plots, marginal_plots, predictive_plots
from .fitted import Fitted, remembering
from .page import OPEN_ROWS, Block, Facts, Page, Picture, Table, Text, versions, write_page
from .sensitivity import THRESHOLD, prior_sensitivity, sensitivity_plot

Section = Callable[[Fitted], Iterator[Block]]


def _parameter_table(frame: pd.DataFrame) -> Iterator[Block]:
    frame = frame.dropna(axis=1, how="all")
    if len(frame) > OPEN_ROWS and (is_coef := frame.index.str.startswith("coef[")).any():
        clarity = (frame["mean"].abs() / frame["sd"]).where(is_coef, np.inf)
        frame = frame.loc[clarity.sort_values(ascending=False, kind="stable").index]
        yield Text("The coefficients that are most clearly not zero come first.")
    yield Table.of(frame)


def _model(fit: Fitted) -> Iterator[Block]:
    formula = {"formula": fit.encoding.formula} if fit.encoding.formula else {}
    yield Facts(formula | fit.priors)
    yield from map(Text, fit.notes)


def _posterior(fit: Fitted) -> Iterator[Block]:
    inputs = fit.encoding.inputs
    if inputs and "coef" in fit.sampled.posterior:
        # A fit that was saved without its data may have no sds to scale these by.
        with suppress(InputError):
            yield Picture.of("Coefficients", effect_plots.plot_coefficients(fit))
    yield from _parameter_table(fit.summary().drop(columns="median"))
    if len(inputs) + len(fit.encoding.groups) > 1:
        with suppress(InputError):
            yield Picture.of("Relevance", effect_plots.plot_relevance(fit))
    if inputs:
        yield Picture.of("The fitted function", effect_plots.plot_effects(fit))
    for name in fit.encoding.groups:
        yield Picture.of(f"Effects of {name}", group_plots.plot_group_effects(fit, name))


def _point_estimates(fit: Fitted) -> Iterator[Block]:
    frame = fit.compare_map()
    if frame["gap"].notna().any():
        yield Text("The gap is the posterior mean less the MAP, in posterior sds.")
    if "zeroed" in frame and not frame["zeroed"].any():
        frame = frame.drop(columns="zeroed")
    yield from _parameter_table(frame)
    yield Picture.of("Points and posteriors", marginal_plots.plot_point_estimates(fit))


def _closed_form(fit: Fitted) -> Iterator[Block]:
    if fit.exact_quantiles(marginal_plots.EXACT_PROBS) is not None:
        yield Picture.of("Draws and the exact posterior", marginal_plots.plot_closed_form(fit))
        yield Table.of(marginal_plots.exact_comparison(fit))
        return
    checks = fit.check().checks
    tests = [each for each in checks if each.check.startswith(("error against", "score"))]
    instead = "This is what was tested instead." if tests else "No exact test was run."
    yield Text(f"This fit has no exact curve to set its draws beside. {instead}")
    for test in tests:
        meaning = (
            "They are averages of the log density's gradient that every posterior must satisfy, "
            "though they cannot reveal a mode that was missed. "
            if test.check == "score identities"
            else ""
        )
        is_approximation = test.check == "error against the exact GP"
        unit = "predictive sds" if is_approximation else "Monte Carlo standard errors"
        name = test.check[0].upper() + test.check[1:]
        yield Text(
            f"{name}: {'passed' if test.passed else 'FAILED'}. {meaning}The "
            f"largest error is {test.value:.2f} {unit}, in {test.where}, and "
            f"the limit is {test.limit:.2f}."
        )


def _sampling(fit: Fitted) -> Iterator[Block]:
    if len(checks := fit.check().table):
        checks.insert(0, "result", np.where(checks["passed"], "passed", "FAILED"))
        yield Table.of(checks[["result", "value", "limit", "where"]])
    yield Picture.of("Traces", chain_plots.plot_trace(fit))
    yield Picture.of("Ranks", chain_plots.plot_ranks(fit))
    yield Picture.of("Effective sample size", chain_plots.plot_effective_sample_size(fit))
    if "energy" in fit.sampled.stats:
        yield Picture.of("Energy", chain_plots.plot_energy(fit))


def _predictive_checks(fit: Fitted) -> Iterator[Block]:
    yield Text("The verdict is about the sampler. These checks are about the model.")
    yield Picture.of("Posterior predictive check", predictive_plots.plot_posterior_predictive(fit))
    yield Picture.of("Calibration", predictive_plots.plot_calibration(fit))
    held = [np.mean(np.abs(fit.loo().pit - 0.5) <= prob / 2) for prob in (0.5, 0.8, 0.95)]
    yield Text(
        "With each row left out in turn, the 50%, 80% and 95% intervals hold "
        "{:.0%}, {:.0%} and {:.0%} of the rows.".format(*held)
    )


def _leave_one_out(fit: Fitted) -> Iterator[Block]:
    yield Text(f"{fit.loo()!r} Among models of the same rows and response, higher is better.")
    yield Picture.of("Row by row", predictive_plots.plot_leave_one_out(fit))


def _prior_sensitivity(fit: Fitted) -> Iterator[Block]:
    said = fit.compare_map().attrs
    if "prior_finding" in said:
        yield Text(said["prior_finding"])
    sensitivity = prior_sensitivity(fit)
    moved = sensitivity.index[sensitivity > THRESHOLD]
    finding = (
        f"The priors have a say in {len(moved)} of {len(sensitivity)} parameters, and the most "
        f"sensitive is {moved[0]}: check that they state what you believe."
        if len(moved)
        else "A small change in the strength of the outermost priors would not undo that."
        if said.get("moved")
        else "No parameter is sensitive to a small change in the strength of the priors."
    )
    yield Text(
        f"{finding} This is power-scaling of the outermost priors that have a density. It does not "
        "try another family of prior."
    )
    yield Picture.of("Sensitivity", sensitivity_plot(fit, sensitivity))


def _provenance(fit: Fitted) -> Iterator[Block]:
    sampled = fit.sampled
    kept = "every draw kept" if sampled.thin == 1 else f"one draw in {sampled.thin} kept"
    sampler = f"{fit.sampler}, {sampled.num_warmup:,} warm-up steps, {kept}"
    yield Facts({"seed": str(fit.seed), "sampler": sampler})
    yield Text("These versions wrote the report.")
    yield Facts(versions())


SECTIONS: dict[str, Section] = {
    "Model and priors": _model,
    "The posterior": _posterior,
    "MAP beside the posterior": _point_estimates,
    "Draws beside the closed form": _closed_form,
    "Sampling": _sampling,
    "Predictive checks": _predictive_checks,
    "Leave-one-out": _leave_one_out,
    "Prior sensitivity": _prior_sensitivity,
    "Versions and seed": _provenance,
}


def _as_far_as_it_goes(section: Section, fit: Fitted) -> Iterator[Block]:
    """What a fit cannot give is replaced by the reason."""
    try:
        yield from section(fit)
    except InputError as reason:
        yield Text(str(reason))


def _findings(fit: Fitted) -> list[str]:
    try:
        said = fit.compare_map().attrs
    except InputError as reason:
        return ["This fit cannot be compared with a point estimate.", str(reason)]
    return [said["finding"], said["method"]]


def _page(fit: Fitted) -> Page:
    verdict, (chains, draws) = fit.check(), fit.shape
    return Page(
        status="untested" if not verdict.checks else "passed" if verdict.passed else "failed",
        verdict=verdict.headline,
        problems=verdict.problems,
        title=fit.title,
        subtitle=(
            f"For {fit.encoding.response}, on {fit.num_rows:,} rows. Sampler: {fit.sampler}, "
            f"{chains} chain{'s' * (chains > 1)} of {draws:,} draws."
        ),
        findings=_findings(fit),
        sections={title: _as_far_as_it_goes(section, fit) for title, section in SECTIONS.items()},
    )


def write_report(fit: Fitted, path: str | PathLike = "report.html") -> Path:
    """Write one HTML file about `fit`, which needs no network and runs no script."""
    return write_page(path, lambda: _page(remembering(fit)))
