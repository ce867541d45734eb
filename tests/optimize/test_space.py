import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import OptimizeResult
from scipy.spatial.distance import pdist

from priorly.models import InputError
from priorly.optimize import (
    Choice,
    Constraint,
    Integer,
    Levels,
    Limit,
    Real,
    SpaceExhausted,
    suggest,
)
from priorly.optimize.space import Space, polytope
from priorly.optimize.space.choice import UNDESCRIBED_SHARE
from priorly.optimize.space_file import read_space

RECIPE = {name: Real(0, 1) for name in "abc"}
WHOLE = Constraint(["a", "b", "c"], equals=1)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Real(2, 1), "low must be below high"),
        (lambda: Real(0, np.inf), "finite"),
        (lambda: Real("0", 1), "finite numbers"),
        (lambda: Real(0, 1, log=True), "above 0"),
        (lambda: Real(0, 1, step=2), "step"),
        (lambda: Real(0, 1, step=0), "step"),
        (lambda: Integer(0.5, 3), "whole"),
        (lambda: Choice("abc"), "list of options"),
        (lambda: Choice([]), "at least one"),
        (lambda: Choice([1, "1"]), "'1' more than once"),
        (lambda: Space({}), "at least one parameter"),
        (lambda: Space({"x": (0, 1)}), r"'x' is \(0, 1\)"),
        (lambda: Constraint(["a"]), "needs either equals"),
        (lambda: Constraint({"a": "two"}, equals=1), "finite numbers"),
        (lambda: suggest(RECIPE, minimize="y", constraints="a + b = 1"), "Write each constraint"),
        (lambda: Levels([1, "2"]), "finite numbers"),
        (lambda: Levels([0, 1], log=True), "above 0"),
        (lambda: Space({"a": Real(0, 1, when={"z": 1})}), "when must map other parameters"),
        (lambda: Space({"a": Real(0, 1, when={"a": 1})}), "in a circle"),
        (lambda: Space({"k": Choice([1]), "a": Real(0, 1, when={"k": 2})}), "cannot be"),
        (lambda: Choice(["a", "b"], descriptors={"name": ["a"], "x": [1]}), "no row for 'b'"),
        (lambda: Choice(["a"], descriptors={"name": ["a"], "x": [np.nan]}), "'x' has no finite"),
        (lambda: Space(RECIPE, [Constraint(["a", "b"], at_least=1.5, max_nonzero=1)]), "No point"),
        (lambda: suggest(RECIPE, minimize="y", fixed={"a": 2}), "Cannot fix 'a' at 2"),
        (lambda: suggest(RECIPE, minimize="y", fixed={"z": 1}), "Cannot fix 'z'"),
        (
            lambda: suggest(RECIPE, minimize="y", candidates={"a": 2, "b": 0, "c": 0}),
            "None of the 1",
        ),
        (lambda: Space(RECIPE, [Constraint(["z"], equals=1)]), "names 'z'"),
        (lambda: Space({"a": Real(1, 2, log=True)}, [Constraint(["a"], at_most=2)]), "log scale"),
        (lambda: Space(RECIPE, [Constraint(["a", "b"], at_least=3)]), "No point satisfies"),
        (lambda: Space({"a": Integer(0, 5)}, [Constraint({"a": 2}, equals=3)]), "No point"),
    ],
)
def test_a_bad_space_names_its_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def test_steps_read_as_written_and_get_equal_shares():
    values = Real(0.1, 0.75, step=0.1).from_unit((np.arange(700) + 0.5) / 700)
    levels, counts = np.unique(values, return_counts=True)
    assert levels.tolist() == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]
    assert counts.tolist() == [100] * 7


def test_a_log_scale_spreads_by_ratio_and_stays_in_range():
    values = Real(1e-5, 0.1, log=True).from_unit(np.linspace(0, 1, 5))
    np.testing.assert_allclose(values, [1e-5, 1e-4, 1e-3, 1e-2, 0.1])
    assert values[0] == 1e-5
    assert values[-1] == 0.1


def test_the_first_points_fill_the_space_whether_asked_together_or_in_turn():
    space = {"x": Real(0, 8), "kind": Choice(["a", "b"])}
    together = suggest(space, minimize="y", n=8)
    assert sorted(together["x"].astype(int)) == list(range(8))
    assert together["kind"].value_counts().tolist() == [4, 4]
    later = suggest(space, together[:3].assign(y=np.nan), minimize="y", n=5)
    assert later["x"].tolist() == together["x"][3:].tolist()


@pytest.mark.parametrize(
    "constraints",
    [[WHOLE], [Constraint(list("abc"), at_most=1), Constraint(list("abc"), at_least=1)]],
)
def test_points_on_a_simplex_are_uniform(constraints):
    points = Space(RECIPE, constraints).polytope.spread
    np.testing.assert_allclose(points.sum(axis=1), 1, atol=1e-9)
    for column in points.T:
        assert stats.kstest(column, stats.beta(1, 2).cdf).pvalue > 1e-4


def test_a_constrained_grid_is_proposed_in_full_and_then_reported_exhausted():
    space = {name: Integer(0, 4) for name in "abc"}
    constraints = [Constraint(list("abc"), equals=4), Constraint({"a": 2, "b": -1}, at_most=1)]
    grid = itertools.product(range(5), repeat=3)
    allowed = [(a, b, c) for a, b, c in grid if a + b + c == 4 and 2 * a - b <= 1]
    with pytest.warns(SpaceExhausted, match=f"{len(allowed)} of the 20"):
        points = suggest(space, minimize="y", n=20, constraints=constraints)
    assert sorted(points.itertuples(index=False, name=None)) == allowed


def test_a_recipe_too_fine_to_list_keeps_both_its_steps_and_its_sum():
    space = {name: Real(0.05, 0.6, step=0.01) for name in "abcde"}
    points = suggest(space, minimize="y", n=6, constraints=[Constraint(list(space), equals=1)])
    np.testing.assert_allclose(points.sum(axis=1), 1, atol=1e-12)
    assert points.equals(points.round(2))
    assert not points.duplicated().any()


def test_a_space_file_states_every_kind(tmp_path):
    path = tmp_path / "space.toml"
    (tmp_path / "oils.csv").write_text("oil,density\nnut,0.93\nolive,0.91\n")
    path.write_text(
        """
        a = {low = 0, high = 1, step = 0.25}
        b = {type = "integer", low = 1, high = 8}
        rate = {low = 1e-5, high = 1, log = true}
        flour = {options = ["rye", "wheat"]}
        dose = {levels = [1, 2, 5], when = {flour = "rye", a = {low = 0, high = 0.5}}}
        oil = {options = ["olive", "nut"], descriptors = "oils.csv"}
        limits = [{outcome = "voc", at_most = 250}]
        constraints = [{sum = {a = 4, b = 1}, at_most = 2}]
        """
    )
    assert read_space(path)[2] == [Limit("voc", at_most=250)]
    assert read_space(path)[0] == {
        "a": Real(0, 1, step=0.25),
        "b": Integer(1, 8),
        "rate": Real(1e-5, 1, log=True),
        "flour": Choice(["rye", "wheat"]),
        "dose": Levels([1, 2, 5], when={"flour": "rye", "a": Real(0, 0.5)}),
        "oil": Choice(["olive", "nut"]),
    }
    points = suggest(path, minimize="y", n=5)
    assert (4 * points["a"] + points["b"] <= 2).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = {low = 0, hihg = 1}", "'x': 'hihg' is unknown"),
        ("x = {low = 0}", "'high' is missing"),
        ("x = [0, 1]", "not a table"),
        ("x = {low = 1, high = 0}", "'x'.*low must be below high"),
        ("x = {type = 'float', low = 0, high = 1}", "type must be one of"),
        ("x = {low = 0", "as TOML"),
        ("x = {low = 0, high = 1}\nconstraints = ['x < 1']", "In a constraint"),
    ],
)
def test_a_bad_space_file_names_its_cause(tmp_path, text, cause):
    (tmp_path / "space.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_space(tmp_path / "space.toml")


@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_point_moved_onto_an_inequality_keeps_it_in_any_order_of_adding(offset):
    limit = 3 * offset + 1.3
    space = Space(
        dict.fromkeys("abc", Real(offset, offset + 1)), [Constraint(list("abc"), at_most=limit)]
    )
    points = space.frame(space.nearest(np.random.default_rng(0).random((500, 3))))
    assert len(points) == 500
    for a, b, c in itertools.permutations(points.to_numpy().T):
        assert -1e-6 < -(limit - a - b - c).min() <= 0


def test_a_solver_s_error_costs_one_candidate_and_not_the_run(monkeypatch):
    milp, calls = polytope.milp, itertools.count()

    def flaky(*arguments, **options):
        failing = "integrality" in options and next(calls) % 2 == 0
        return OptimizeResult(x=None, status=4) if failing else milp(*arguments, **options)

    monkeypatch.setattr(polytope, "milp", flaky)
    space = {name: Real(0, 1, step=0.01) for name in "abcde"}
    points = suggest(space, minimize="y", n=8, constraints=[Constraint(list(space), equals=1)])
    np.testing.assert_allclose(points.sum(axis=1), np.ones(8), atol=1e-12)
    assert next(calls) > 2


@pytest.mark.parametrize("amount", [Real(0, 70), Real(0, 70, step=0.5), Levels([0, 5, 10, 30, 65])])
def test_a_mixture_has_few_ingredients_and_keeps_a_fixed_one(amount):
    space = dict.fromkeys("abcdefgh", amount)
    mixture = Constraint(list(space), equals=100, max_nonzero=3)
    points = suggest(space, minimize="y", n=12, constraints=[mixture], fixed={"a": 5})
    np.testing.assert_allclose(points.sum(axis=1), np.full(12, 100))
    assert ((points != 0).sum(axis=1) <= 3).all()
    assert (points["a"] == 5).all()
    assert (points != 0).any().sum() >= 6


def test_uneven_levels_come_back_as_given_and_get_equal_shares():
    points = suggest({"c": Levels([0.153, 0.057, 0.1, 9]), "x": Real(0, 1)}, minimize="y", n=16)
    assert points["c"].value_counts().to_dict() == dict.fromkeys([0.057, 0.1, 0.153, 9], 4)


def test_descriptors_set_the_distances_between_options_whatever_their_units():
    table = pd.DataFrame({"mass": [1.0, 1.1, 9.0, 5.0], "same": 1}, index=list("abcd"))
    plain, described, rescaled = (
        pdist(Choice(list("abc"), descriptors=each).coordinates)
        for each in (None, table, (1e3 * table + 7).reset_index()[::-1])
    )
    # Options with nearly equal descriptors keep only the share that descriptors never explain.
    assert (described[0] / plain[0]) ** 2 == pytest.approx(UNDESCRIBED_SHARE, abs=1e-3)
    np.testing.assert_allclose(rescaled, described)
    np.testing.assert_allclose((described**2).mean(), (plain**2).mean())


def test_a_conditional_grid_counts_each_distinct_recipe_once():
    space = {
        "width": Integer(1, 2, when={"layers": [2, 3]}),
        "layers": Integer(1, 3, when={"model": "net"}),
        "model": Choice(["line", "net"]),
    }
    with pytest.warns(SpaceExhausted, match="6 of the 9"):
        points = suggest(space, minimize="y", n=9)
    found = points[["layers", "width"]].fillna(0).itertuples(index=False, name=None)
    assert sorted(found) == [(0, 0), (1, 0), (2, 1), (2, 2), (3, 1), (3, 2)]
