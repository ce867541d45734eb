import formulaic
import numpy as np
import pandas as pd
import pytest
import reference

from priorly.data import Encoding, prepare, summarize
from priorly.models import InputError


@pytest.mark.parametrize(
    "right",
    [
        ".",
        ". - x - b",
        "a * x",
        "a * b * x",
        "a:b",
        "a:x",
        "a / x",
        "x %in% a",
        "b + a:b:x",
        "0 + a + b",
        "-1 + x + a:b",
        "x + a - 1",
        "(x + z + a)**2",
        "(x + z):(a + b)",
        "np.log(x) + I(x**2) + I(z / x - 1) + exp(z)",
        "center(x) + scale(z):a",
        "poly(x, 3) * b",
        "bs(x, df=6) + bs(z, knots=[2, 4], degree=2)",
        "C(a) + C(b):x",
        "I(x * (a == 'q')) + I(z * ('u' != b))",
    ],
)
def test_names_and_values_are_formulaics(table, right):
    encoding, rows = prepare(table, f"y ~ {right}", kind="linear")
    expected = formulaic.model_matrix(f"y ~ {right}", table).rhs
    assert encoding.intercept == ("Intercept" in expected)
    expected = pd.DataFrame(expected).drop(columns="Intercept", errors="ignore")
    assert encoding.columns == tuple(expected.columns)
    np.testing.assert_allclose(rows.X, expected, atol=1e-12)


def test_penguins_have_conventional_names():
    penguins = reference.table("real/penguins").rename(columns={"flipper_length_mm": "flipper"})
    formula = "body_mass_g ~ species * flipper"
    encoding, rows = prepare(penguins, formula, kind="linear", missing="drop")
    assert (len(rows.y), rows.dropped) == (342, 2)
    assert encoding.columns[-1] == "species[T.Gentoo]:flipper"
    assert encoding.terms == ("species", "species", "flipper") + ("species:flipper",) * 2
    assert encoding.sources[-1] == ("species", "flipper")


@pytest.mark.parametrize(
    "name",
    ["body mass", "a.b", "café", "<b>x", "$a$", "温度", "µg", "yield", "a|b", "a~b", "1", "."],
)
def test_any_name_works_in_backticks_and_in_the_dot(table, name):
    frame = table[["y", "x"]].rename(columns={"x": name})
    assert prepare(frame, "y ~ .", kind="linear")[0].columns == (name,)
    encoding, rows = prepare(frame, f"y ~ `{name}` + log(`{name}`)", kind="linear")
    assert encoding.columns == (name, f"log(`{name}`)")
    np.testing.assert_equal(rows.X, np.column_stack([table.x, np.log(table.x)]))


@pytest.mark.parametrize("name", ["Sepal.Length", "yield", "µg", "温度", "log", "np", "_0_", "e5"])
def test_bare_names_work_inside_calls(table, name):
    frame = table.rename(columns={"x": name})
    encoding, rows = prepare(frame, f"sqrt({name}) ~ I(z * 1e-1 > 0.3) + sin(np.pi * z)", kind="gp")
    assert encoding.response == f"sqrt({name})"
    np.testing.assert_equal(rows.y, np.sqrt(table.x).to_numpy())
    np.testing.assert_equal(rows.X, np.column_stack([table.z > 3, np.sin(np.pi * table.z)]))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ x**2", r"I\(x\*\*2\)"),
        ("y ~ x*x", r"I\(x\*\*2\)"),
        ("y ~ I(x^2)", r"power with \*\*"),
        ("y ~ exp10(x)", "exp10 is not allowed"),
        ("y ~ I(x - x.mean())", "x.mean is not allowed"),
        ("y ~ I(__import__('os').getcwd())", "is not allowed"),
        ("y ~ I(x[0])", "only columns, numbers"),
        ("y ~ {(lambda: x)()}", "Cannot"),
        ("y ~ poly(x, print(1))", "plain numbers"),
        ("y ~ poly(x, 2, raw=True)", "the forms are"),
        ("y ~ poly(x, 10**9)", "plain numbers"),
        ("y ~ poly(x, 0)", "degree must be"),
        ("y ~ poly(scale(x), 2)", "inside it"),
        ("y ~ log(poly(x, 2))", "stand alone"),
        ("y ~ log(x, 2)", "takes 1 argument"),
        ("y ~ bs(x, knots=[100])", "strictly between"),
        ("y ~ I(2)", "uses no column"),
        ("y ~ 2 * x", "inside I"),
        ("y ~ X", "Did you mean 'x'"),
        ("y ~ . - zz", "Did you mean 'z'"),
        ("y ~ x + y", "also on the right"),
        ("log(x) ~ x", "also on the right"),
        ("y + x ~ z", "must be one column"),
        ("y", "not a formula"),
        ("y ~ ", "not a formula"),
        ("y ~ x z", "backticks"),
        ("y ~ (x", "Cannot read"),
        ("y ~ x +", "Cannot read|misplaced"),
        ("y ~ x + (z]", r"bracket '\]' at character 11"),
        ("y ~ x + z)", "Cannot read"),
        ("y ~ x + []", "Cannot read"),
        ("() ~ x", "Cannot read"),
        pytest.param("y ~ " + "(x + " * 1500 + "z" + ")" * 1500, "nested", id="brackets"),
        pytest.param("y ~ " + "x**" * 1500 + "2", "power", id="powers"),
        pytest.param("y ~ I(" + "-" * 900 + "x)", "Cannot read", id="signs"),
        ("y ~ I(a == 's')", "no row of 'a' is 's'.*'p', 'q', 'r'"),
        ("y ~ I(a == 'P')", "both 'P' and 'p'"),
        ("I(b == 'w') ~ x", "no row of 'b' is 'w'"),
        ("y ~ I(a > 'p')", "text can only be compared"),
        ("y ~ I('a' == 'p')", "text can only be compared"),
        ("b ~ x", r"two labels 'u', 'v'.*bernoulli.*I\(b == 'v'\)"),
        ("y ~ ()", "Cannot read"),
        ("y ~ log(x", "Cannot read"),
        ("y ~ `x", "Cannot read"),
        ("y ~ log(z - 3)", r"'log\(z - 3\)' is nan in row \d"),
        ("y ~ I(log(z - 3) > 0)", "is nan in row"),
        ("log(y) ~ x", r"'log\(y\)' is nan in row 2 "),
        ("y ~ log(a)", "'a' should hold numbers"),
        ("a ~ x", "'a' should hold numbers"),
    ],
)
def test_refusals_name_their_cause(table, formula, message):
    with pytest.raises(InputError, match=message):
        prepare(table, formula, kind="linear")


@pytest.mark.parametrize("level", ["q", "NA", "x | y ~ z", "high (2)", "it's", "_0_", "z"])
def test_a_column_can_be_compared_with_a_level(table, level):
    is_level = (table.a == "q").to_numpy()
    table.loc[is_level, "a"] = level
    formula = f'I(b == "v") ~ x:I(a == "{level}") + center(a != "{level}")'
    encoding, rows = prepare(table, formula, kind="linear")
    np.testing.assert_equal(rows.y, (table.b == "v").to_numpy(float))
    expected = np.column_stack([is_level.mean() - is_level, table.x * is_level])
    np.testing.assert_allclose(rows.X, expected)
    loaded = Encoding.from_dict(encoding.to_dict())
    np.testing.assert_allclose(loaded.rows(table[:1]).X, expected[:1])
    np.testing.assert_allclose(summarize(table, formula).sample.X, expected)
    alone = summarize(table, f'y ~ I(a == "{level}")').sample.X
    np.testing.assert_equal(alone[:, 0], is_level.astype(float))
    np.testing.assert_equal(summarize(table, 'I(b == "v") ~ x').sample.y, rows.y)
    with pytest.raises(InputError, match="not seen"):
        loaded.matrix(table.assign(a="new"))
    with pytest.raises(InputError, match="both 'V' and 'v'"):
        loaded.rows(table.assign(b="V"))


def test_a_response_may_share_one_of_several_columns_with_the_inputs(table):
    _, rows = prepare(table, "I(y - x) ~ x", kind="linear")
    np.testing.assert_equal(rows.y, (table.y - table.x).to_numpy())


def test_a_gp_has_a_column_for_each_level_and_no_interactions(table):
    encoding, rows = prepare(table, "y ~ a + b + x", kind="gp")
    assert encoding.columns == ("a[p]", "a[q]", "a[r]", "b[v]", "x")
    assert encoding.terms == ("a", "a", "a", "b", "x")
    expected = [table.a == "p", table.a == "q", table.a == "r", table.b == "v", table.x]
    np.testing.assert_equal(rows.X, np.column_stack(expected))
    with pytest.raises(InputError, match="kernel already"):
        prepare(table, "y ~ a * x", kind="gp")


def test_wide_tables_work_up_to_the_limit():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(3, 2001))).add_prefix("v")
    for right in [".", " + ".join(wide.columns[1:])]:
        np.testing.assert_equal(
            prepare(wide, f"v0 ~ {right}", kind="linear")[1].X, wide.values[:, 1:]
        )
    with pytest.raises(InputError, match="limit is 5,000"):
        prepare(wide, "v0 ~ (.)**4", kind="linear")
    with pytest.raises(InputError, match="limit is 5,000"):
        prepare(np.zeros((2, 5001)), [0, 1], kind="linear")


def test_too_many_levels_are_refused(table):
    with pytest.raises(InputError, match="limit is 5,000"):
        prepare(table, "y ~ C(x):C(z)", kind="linear")
    table["id"] = [f"person {number}" for number in range(len(table))]
    with pytest.raises(InputError, match=r"'id' has 120 different values.*identifier"):
        prepare(table, "y ~ .", kind="linear")
    assert len(prepare(table, "y ~ C(id)", kind="linear")[0].columns) == 119
