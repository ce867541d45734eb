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

NUMBERS = r"<strong>(.*?)</strong> <small>\((.*?) to (.*?)\)"


@dataclass
class Report:
    """A written page, read as its reader would read it."""

    html: str

    @property
    def text(self):
        return _plain(self.html.partition("<body>")[2])

    @property
    def pictures(self):
        """The words in each picture, by its title."""
        words = {}
        for title, svg in re.findall(r'<img alt="(.*?)" src="data:[^,]*,(.*?)"', self.html):
            texts = ElementTree.fromstring(base64.b64decode(svg)).findall(".//{*}text")
            words.setdefault(title, []).extend("".join(each.itertext()).strip() for each in texts)
        return words

    @property
    def intervals(self):
        """For each table of intervals, by its title, each row's mean and ends, by its name."""
        found = {}
        for figure in re.findall(r'<figure class="intervals">.*?</figure>', self.html, re.DOTALL):
            title = _plain(re.search(r"<strong>(.*?)\.</strong>", figure)[1])
            rows = (
                (re.search(r'"row">(.*?)</th>', row)[1], re.search(NUMBERS, row))
                for row in figure.split("<tr")[1:-1]
            )
            found[title] = {
                _plain(name): numbers and [_number(x) for x in numbers.groups()]
                for name, numbers in rows
            }
        return found


def _plain(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html.replace("<wbr>", ""))).split())


def _number(text):
    return float(text.replace("−", "-").replace(",", ""))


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
