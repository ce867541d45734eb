"""Public data with published answers, read in place from beside the checkout."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "reference"


def path(name, suffix=".csv"):
    if not FOLDER.is_dir():
        stop = pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip
        stop("the reference data (../shared/reference) is absent")
    return FOLDER / f"{name}{suffix}"


def table(name):
    return pd.read_csv(path(name), engine="pyarrow")


def answers(name):
    return json.loads(path(name, ".json").read_text())
