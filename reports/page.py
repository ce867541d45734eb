"""The parts of a page, and their rendering into one HTML file with nothing outside it."""

import base64
import functools
import platform
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pandas as pd

from .files import require_destination, write_atomically
from .intervals import Intervals

if TYPE_CHECKING:
    from .figure import Plot

OPEN_ROWS = 25
MAX_ROWS = 1000
PACKAGES = ("priorly", "numpyro", "jax", "numpy", "scipy", "arviz-stats", "matplotlib")
LONG_WORD = re.compile(r"\S{19,}")
# After the punctuation in a name, though not within a number.
JOINT = re.compile(r"(?<=[_:\[(|,/=])(?=\w)|(?<=\.)(?=[^\W\d])|(?<=[a-z])(?=[A-Z])")

_HEADERS = {
    "lower": "2.5%",
    "upper": "97.5%",
    "prob_positive": "P(>\N{NO-BREAK SPACE}0)",
    "ess_bulk": "bulk ESS",
    "ess_tail": "tail ESS",
    "r_hat": "R\N{NON-BREAKING HYPHEN}hat",
    "mle": "max. likelihood",
    "map": "MAP",
    "zeroed": "MAP is zero",
    "where": "worst at",
    "ess_per_second": "ESS a second",
    "error_limit": "limit",
    "against": "test",
}
# Other columns have four significant digits.
_DECIMALS = (
    dict.fromkeys(["ess_bulk", "ess_tail"], 0)
    | dict.fromkeys(["gap", "seconds", "error", "error_limit"], 2)
    | dict.fromkeys(["prob_positive", "r_hat"], 3)
)


@dataclass(frozen=True)
class Text:
    kind: ClassVar[str] = "text"
    text: str


@dataclass(frozen=True)
class Facts:
    kind: ClassVar[str] = "facts"
    facts: Mapping[str, str]


@dataclass(frozen=True)
class Picture:
    """`panels` has a heading and an SVG in base 64 for each, two abreast where they fit."""

    kind: ClassVar[str] = "picture"
    title: str
    caption: str
    panels: list[tuple[str, str]]
    is_wide: bool

    @classmethod
    def of(cls, title: str, figure: "Plot") -> "Picture":
        # The page already names the model and gives the verdict.
        if figure.get_suptitle():
            figure.suptitle("").set_in_layout(False)
        drawn = figure.as_panels() if figure.comes_apart else [("", figure.as_svg())]
        panels = [(heading, base64.b64encode(svg).decode()) for heading, svg in drawn]
        return cls(title, figure.caption, panels, not figure.comes_apart)


def _cell(value: Any, decimals: int | None) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else ""
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return ""
    if decimals is None and 1000 <= abs(value) < 1e9:
        decimals = 0
    is_general = decimals is None or abs(value) >= 1e9
    return format(value, "z.4g" if is_general else f"z,.{decimals}f").replace("-", "−")


@dataclass(frozen=True)
class Table:
    """`rows` are shown, and `folded` open on a click. The first cell of a row is its name."""

    kind: ClassVar[str] = "table"
    header: list[str]
    is_text: list[bool]
    rows: list[list[str]]
    folded: list[list[str]]
    left_out: int

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Table":
        decimals = [None, *map(_DECIMALS.get, frame.columns)]
        rows = [list(map(_cell, row, decimals)) for row in frame[:MAX_ROWS].itertuples(name=None)]
        is_text = [True, *(not pd.api.types.is_numeric_dtype(each) for each in frame.dtypes)]
        header = [frame.index.name or "", *(_HEADERS.get(name, name) for name in frame.columns)]
        return cls(header, is_text, rows[:OPEN_ROWS], rows[OPEN_ROWS:], len(frame) - len(rows))


@dataclass(frozen=True)
class Points:
    """Each is a sentence, and the code that ends it."""

    kind: ClassVar[str] = "points"
    points: Sequence[tuple[str, str]]


Block = Text | Facts | Points | Picture | Intervals | Table


@dataclass(frozen=True)
class Banner:
    status: Literal["passed", "concerned", "untested"]
    text: str


@dataclass(frozen=True)
class Page:
    """`verdict` is about the sampler, and `model` is a line of its own under it."""

    status: Literal["passed", "failed", "untested"]
    verdict: str
    problems: Sequence[str]
    title: str
    subtitle: str
    findings: Sequence[str]
    sections: Mapping[str, Iterable[Block]]
    model: Banner | None = None


@functools.cache
def versions() -> dict[str, str]:
    found = {"Python": platform.python_version()}
    for name in PACKAGES:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            found[name] = "unknown"
    return found


def _breakable(text: str) -> str:
    """Escaped text in which a long name may wrap at its joints, rather than within a word."""
    from markupsafe import Markup

    pieces = [""]
    for word in re.split(r"(\s+)", str(text)):
        first, *rest = JOINT.split(word) if LONG_WORD.match(word) else [word]
        pieces[-1] += first
        pieces += rest
    return Markup("<wbr>").join(pieces)


@functools.cache
def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["breakable"] = _breakable
    return environment.get_template("page.html")


def write_page(path: str | PathLike, build: Callable[[], Page]) -> Path:
    """A wrong path is refused before `build` spends any time."""
    from .figure import page_style

    require_destination(path)
    with page_style():
        text = _template().render(page=build())
    return write_atomically(path, lambda file: file.write_text(text, "utf-8", "replace"))
