import base64
import re
import warnings
from dataclasses import dataclass
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import priorly


@dataclass
class Report:
    """A written page, read as its reader would read it."""

    html: str

    @property
    def text(self):
        body = self.html.partition("<body>")[2]
        return " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split())

    @property
    def pictures(self):
        """The words in each picture, by its title."""
        found = re.findall(r'<img alt="(.*?)" src="data:image/svg\+xml;base64,(.*?)"', self.html)
        return {
            title: [
                "".join(each.itertext()).strip()
                for each in ElementTree.fromstring(base64.b64decode(svg)).findall(".//{*}text")
            ]
            for title, svg in found
        }


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """Calls a function of a path, with warnings as errors, and reads the page that it wrote."""

    def read(write):
        path = tmp_path_factory.mktemp("report") / "report.html"
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            warnings.simplefilter("error", RuntimeWarning)
            assert write(path) == path
        return Report(path.read_text(encoding="utf-8"))

    return read


@pytest.fixture(scope="session")
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(80, 3)), columns=["<b>x", "$a$", "温度"])
    frame["温度"] *= 100
    frame["kind"] = rng.choice(["_low", "$\\high{$"], 80)
    frame["y"] = 2 * frame["<b>x"] + 0.01 * frame["温度"] + rng.normal(size=80)
    return frame


@pytest.fixture(scope="session")
def ridge(table):
    return priorly.fit(priorly.Linear("gaussian"), table, "y ~ .", seed=7, progress=False)


@pytest.fixture(scope="session")
def failed(table):
    """One short chain of NUTS."""
    options = {"sampler": "nuts", "num_chains": 1, "num_samples": 40, "progress": False}
    with pytest.warns(priorly.FailedChecksWarning):
        return priorly.fit(priorly.Linear("laplace"), table[["温度", "y"]], "y ~ .", **options)
