import io

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from priorly.cli.suggest import suggest
from priorly.models import InputError

APP = typer.Typer()
APP.command()(suggest)
SQUARE = '"[red]a" = {low = 0, high = 1}\nb = {low = 0, high = 1}'


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(tmp_path, space, options):
    (tmp_path / "space.toml").write_text(space)
    arguments = ["trials.csv", "--space", "space.toml", *options.split()]
    return CliRunner().invoke(APP, arguments, catch_exceptions=False)


def test_a_study_from_no_file_to_a_recommendation(tmp_path):
    first = run(tmp_path, SQUARE, "--maximize yield -n 12 --csv")
    assert "does not exist yet" in first.stderr
    assert not (tmp_path / "trials.csv").exists()
    trials = pd.read_csv(io.StringIO(first.stdout))
    assert list(trials) == ["[red]a", "b", "yield"]
    outcomes = 1 - (trials["[red]a"] - 0.3) ** 2 - (trials["b"] - 0.6) ** 2
    trials.assign(**{"yield": [*outcomes[:10], np.nan, np.nan]}).to_csv("trials.csv", index=False)
    before = (tmp_path / "trials.csv").read_bytes()

    summary, table = run(tmp_path, SQUARE, "--maximize yield -n 2").stdout.split("\n\n")
    best = trials.iloc[outcomes[:10].argmax()]
    assert "10 finished, 2 pending, 0 failed" in summary
    assert f"(highest yield): [red]a = {best['[red]a']:.6g}, b = {best['b']:.6g}" in summary
    assert "95% interval" in summary
    title, header, *rows = table.splitlines()
    assert (title, header.split()) == ("Try next, to maximize yield:", ["[red]a", "b"])
    assert len(rows) == 2
    np.testing.assert_allclose(np.array(rows[0].split(), float), [0.3, 0.6], atol=0.25)
    assert (tmp_path / "trials.csv").read_bytes() == before


def test_exhaustion_is_reported(tmp_path):
    (tmp_path / "trials.csv").write_text("kind,loss\na,1\nb,failed\n")
    output = run(tmp_path, 'kind = {options = ["a", "b", "c"]}', "--minimize loss -n 3").stdout
    assert "exhausted: 1 of the 3" in output
    assert output.split()[-2:] == ["kind", "c"]


def test_the_direction_must_be_stated(tmp_path):
    with pytest.raises(InputError, match="--minimize or --maximize"):
        run(tmp_path, SQUARE, "")
