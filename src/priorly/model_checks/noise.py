"""Whether the response scatters as the likelihood says: its spread, its zeros and its intervals."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from priorly.models.likelihoods import LIKELIHOODS, StudentT

from .advice import TABLE, Advice, Call, column, literal
from .case import Case, orthonormal
from .findings import Finding
from .inputs import Variable, number
from .residuals import Residuals

_LEAST_DISPERSION, _LEAST_UNDERDISPERSION = 1.3, 2.0
_LEAST_EXCESS_ZEROS = 0.03
_LEAST_SD_RATIO = 1.5
_LEAST_MISCOVERAGE = 0.04
_MOST_LEVELS = 20


def _held(residuals: Residuals) -> float:
    """The share of rows inside their central 95% intervals."""
    return float(np.mean((residuals.through > 0.025) & (residuals.below < 0.975)))


def _has_counts(case: Case) -> bool:
    """Of more than one trial, without which there is no spread to judge."""
    likelihood = case.residuals.likelihood
    is_binary = likelihood.size_is == "trials" and case.residuals.size.max() <= 1
    return likelihood.response == "count" and not is_binary


def _wider_counts(case: Case) -> Advice:
    likelihood = case.residuals.likelihood
    is_free = any(name in case.problem.model.inferred() for name in likelihood.parameters)
    if likelihood.size_is != "trials" and not is_free:
        return case.call.under("negative_binomial").advice()
    call, row = case.linear_call.numbering_rows()
    return call.adding(f"(1 | {row})").advice("try an effect for each row,")


def _narrower_counts(case: Case) -> Advice:
    call = case.call
    if (trials := case.problem.encoding.role_columns.get("trials")) is not None:
        share = call.under("gaussian").of_response(f"I({{}} / {column(trials)})")
        return share.on(TABLE, weights=literal(trials)).advice()
    is_few = 3 <= len(np.unique(case.residuals.y)) <= 10
    return call.under("ordinal" if is_few else "gaussian").advice()


def find_dispersion(case: Case) -> Finding | None:
    """Pearson's statistic, with less weight on rows whose counts are too small to show it."""
    if not _has_counts(case):
        return None
    own = case.residuals
    variance = np.mean(own.likelihood.variance(own.eta, own.size, own.values), axis=0) + 1e-300
    weights = variance / (variance + 1)
    ratio = np.average(np.mean(own.score**2, axis=0), weights=weights)
    kurtosis = 2 + 1 / variance + 6 / np.mean(own.values.get("shape", np.inf))
    freedom = 2 * weights.sum() ** 2 / (weights**2 @ kurtosis)
    above = special.chdtrc(freedom, ratio * freedom)
    name = own.likelihood.name.replace("_", " ").replace("poisson", "Poisson")
    allowed = f"as the {name} likelihood allows"
    if ratio < 1:
        p_value = 5 * special.chdtr(freedom, ratio * freedom)
        finding = Finding.of("dispersion", "under", 1 / ratio, _LEAST_UNDERDISPERSION, p_value)
        evidence = f"The counts have {ratio:.2f} times as much variance {allowed}"
        return finding.advising(evidence, _narrower_counts(case))
    finding = Finding.of("dispersion", "over", ratio, _LEAST_DISPERSION, 1.25 * above)
    evidence = (
        f"The counts are overdispersed, with {ratio:.1f} times as much variance {allowed}, and 95% "
        f"intervals hold {_held(own):.0%} of the rows"
    )
    return finding.advising(evidence, _wider_counts(case))


def two_parts(case: Case) -> Advice:
    call = case.call.under("bernoulli").of_response("I({} > 0)")
    return call.advice("model the zeros apart from the other rows, starting with")


def find_zeros(case: Case, is_overdispersed: bool) -> Finding | None:
    """Beyond those that overdispersion would explain, if there is any."""
    own = case.residuals
    if not _has_counts(case):
        return None
    chances = stated = own.chance_through(0.0)
    if is_overdispersed:
        if own.likelihood.size_is == "trials":
            return None
        # The negative binomial's, at the shape that suits the rows best.
        mean, shapes = own.fitted + 1e-300, np.geomspace(0.02, 200, 40)[:, None]
        odds = np.log1p(mean / shapes)
        fits = special.gammaln(own.y + shapes) - special.gammaln(shapes) - (shapes + own.y) * odds
        best = np.argmax((fits - own.y * np.log(shapes)).sum(axis=1))
        chances = np.exp(-shapes[best] * odds[best])
    zeros, expected = int(np.sum(own.y == 0)), chances.sum()
    # The binomial's tail is no lighter than that of rows with unlike chances.
    p_value = special.bdtrc(zeros - 1, own.count, min(expected / own.count, 1.0))
    if (variance := chances @ (1 - chances)) > 10:
        p_value = special.ndtr((expected - zeros + 0.5) / np.sqrt(variance))
    size = (zeros - expected) / own.count
    evidence = (
        f"There are excess zeros, {zeros / own.count:.0%} of the rows where the model expects "
        f"{stated.mean():.0%}"
    ) + ", and more than overdispersion would explain" * is_overdispersed
    finding = Finding.of("zeros", "", size, _LEAST_EXCESS_ZEROS, p_value)
    return finding.advising(evidence, two_parts(case))


def _spread_along(each: Variable, sizes: np.ndarray, degree: int) -> tuple[float, float]:
    """Levene's and Glejser's test: the p-value, and the ratio of the largest sd to the least."""
    count = len(sizes)
    if each.is_category:
        columns, bins = each.indicators(), each.values
    else:
        ranks = each.ranks()
        columns = np.column_stack([ranks, ranks**2][:degree])
        bins = np.unique(np.digitize(ranks, [-0.6, -0.2, 0.2, 0.6]), return_inverse=True)[1]
    basis, centred = orthonormal(columns - columns.mean(axis=0)), sizes - sizes.mean()
    explained, added = np.sum((centred @ basis) ** 2), basis.shape[1]
    if not added or (free := count - added - 1) < 8:
        return 1.0, 1.0
    statistic = explained / added / max((centred @ centred - explained) / free, 1e-300)
    counts = np.bincount(bins)
    means = (np.bincount(bins, sizes) / counts)[
        counts >= min(max(3, count / 100), int(counts.max()))
    ]
    return special.fdtrc(added, free, statistic), means.max() / max(means.min(), 1e-3 * means.max())


def _spread_candidates(case: Case) -> Iterator[tuple[Variable, int]]:
    fitted = [number("the fitted mean", "", case.residuals.fitted)] * (len(case.inputs) > 1)
    for each in (*case.inputs, *fitted):
        if not each.is_category:
            yield from ((each, degree) for degree in (1, 2) if degree < each.distinct)
        elif each.distinct <= _MOST_LEVELS:
            yield each, 1


def on_additive_scale(case: Case, call: Call, likelihood: str) -> Call:
    """With noise that adds to the response, or to its log or its log odds."""
    own = case.residuals.likelihood
    if own.is_additive:
        return call if likelihood == "gaussian" else call.under(likelihood)
    is_share = "logit" in own.links
    return call.under(likelihood).of_response("log({0} / (1 - {0}))" if is_share else "log({})")


def find_unequal_variance(case: Case) -> Finding | None:
    own, candidates = case.residuals, list(_spread_candidates(case))
    if own.is_discrete or not candidates:
        return None
    # Capped, since a few outliers are another check's business.
    sizes = np.mean(np.abs(own.normal), axis=0)
    sizes = np.minimum(sizes, np.quantile(sizes, 0.98))
    results = [(*_spread_along(each, sizes, degree), each, degree) for each, degree in candidates]
    p_value, ratio, each, degree = min(
        results, key=lambda x: (x[1] < _LEAST_SD_RATIO, x[0], not x[2].code)
    )
    finding = Finding.of(
        "unequal variance", each.name, ratio, _LEAST_SD_RATIO, p_value * len(results)
    )
    if finding.passed:
        return finding
    along = [each] if each.code else case.inputs[:5]
    is_curved = degree > 1 and _spread_along(each, sizes, 1)[0] > p_value**0.85
    terms = [
        f"s({x.code})" if is_curved and x.distinct > 5 and not x.is_category else x.code
        for x in along
    ]
    stated = case.problem.spec and case.problem.spec.sigma_formula
    if stated and not each.is_category and each.code and each.distinct > 5:
        terms = [f"s({each.code})"]
    formula = " + ".join([stated, *terms]) if stated else "~ " + " + ".join(terms)
    call = on_additive_scale(case, case.linear_call, "gaussian").stating(sigma=literal(formula))
    where = f"between the levels of {each.name}" if each.is_category else f"along {each.name}"
    evidence = (
        f"The residuals' sd changes {ratio:.1f}-fold {where}, so intervals are too narrow for some "
        "rows and too wide for others"
    )
    return finding.advising(evidence, call.advice())


def find_miscoverage(case: Case) -> Finding | None:
    own = case.residuals
    if own.is_discrete and not _has_counts(case):
        return None
    missed = np.mean(np.abs(own.normal) > special.ndtri(0.975))
    misses = missed * own.count
    above = special.bdtrc(np.floor(misses) - 1, own.count, 0.05)
    below = special.bdtr(np.ceil(misses), own.count, 0.05)
    p_value = 2 * min(above, below)
    if not own.is_discrete:
        # The residuals' variance is a sharper test of the same.
        total = np.mean(own.normal**2) * own.count
        p_value = 2 * min(
            p_value, special.chdtrc(own.count, total), special.chdtr(own.count, total)
        )
    finding = Finding.of(
        "coverage", "95% intervals", abs(missed - 0.05), _LEAST_MISCOVERAGE, p_value
    )
    evidence = f"The 95% intervals hold {1 - missed:.0%} of the rows"
    if own.is_discrete:
        change = _wider_counts if missed > 0.05 else _narrower_counts
        return finding.advising(evidence, change(case))
    advice = _freed(case, missed > 0.05)
    return finding.advising(evidence, advice) if advice else finding


def _freed(case: Case, is_narrow: bool) -> Advice | None:
    """With the default priors on the noise, or if it had those, with more room for it."""
    likelihood, spec, call = case.residuals.likelihood, case.problem.spec, case.call
    names = likelihood.parameters
    is_stated = spec and any(
        getattr(each, k, None) is not None for each in (spec, spec.likelihood) for k in names
    )
    if is_stated or not set(names) <= set(case.problem.model.inferred()):
        call = call if spec and spec.sigma_formula else call.stating(sigma=None)
        call = call.under(likelihood.name) if likelihood.name in LIKELIHOODS else call
        return replace(call, unwritten=()).advice("let the data set the noise, with")
    can_widen = is_narrow and not isinstance(likelihood, StudentT)
    return on_additive_scale(case, call, "student_t").advice() if can_widen else None
