"""A change to a model, written as the call to `priorly.fit` that makes it."""

import json
import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from priorly.data.formula.algebra import Term
from priorly.data.formula.block_terms import outermost, unquoted
from priorly.data.formula.expressions import Expression
from priorly.models import GP, Likelihood, Linear, Spec
from priorly.models.likelihoods import LIKELIHOODS
from priorly.models.priors import PRIORS

from ..binding import Problem

# In a template of code. No literal holds it, since those escape control characters.
TABLE = "\0"


class Advice(NamedTuple):
    words: str
    code: str


def literal(value: object) -> str:
    """Text, a number or a list of those, as Python reads it."""
    return json.dumps(value, ensure_ascii=False)


def column(name: str) -> str:
    """As a formula spells it."""
    return name if name.isidentifier() else f"`{name}`"


def spelled(factor: Expression) -> str:
    return column(factor.name) if factor.is_column else factor.name


@dataclass(frozen=True)
class Call:
    """The parts of a call to `priorly.fit`, each as code. The fitted table is called `data`.

    `arrays` is the table that X and y make, for a fit that had no formula. `unwritten` names what
    the user stated as objects, which cannot be turned back into code.
    """

    model: str
    options: dict[str, str]
    left: str
    right: str
    keywords: dict[str, str]
    size_is: str | None
    data: str = "data"
    arrays: str | None = None
    unwritten: tuple[str, ...] = ()
    taken: frozenset[str] = field(default_factory=frozenset)

    @classmethod
    def of(cls, problem: Problem, columns: Sequence[str] = ()) -> "Call":
        encoding, schema = problem.encoding, problem.encoding.schema
        spec = problem.spec or (GP() if schema.model == "gp" else Linear())
        options, unwritten = _stated(spec, problem.model.likelihood)
        keywords = {role: literal(name) for role, name in schema.row_columns.items()}
        keywords |= {role: role for role in schema.valued_roles}
        keywords |= {"missing": '"drop"'} if problem.rows.dropped else {}
        text, arrays = encoding.formula, None
        if text is None:
            is_array = all(re.fullmatch(r"x\d+", name) for name in encoding.inputs)
            arrays = 'pd.DataFrame(X).add_prefix("x")' if is_array else "X"
            arrays += _assigning(encoding.response, "y")
            text = f"{column(encoding.response)} ~ ."
        at = unquoted(text).index("~")
        return cls(
            type(spec).__name__,
            options,
            text[:at].strip(),
            " ".join(text[at + 1 :].strip().splitlines()),
            keywords,
            problem.model.likelihood.size_is,
            arrays=arrays,
            unwritten=unwritten,
            taken=frozenset([*columns, *schema.columns(())]),
        )

    @property
    def is_process(self) -> bool:
        return self.model == "GP"

    def stating(self, **options: str | None) -> "Call":
        """With these arguments of the model, and without those that are None."""
        merged = {k: v for k, v in (self.options | options).items() if v is not None}
        return replace(self, options=merged)

    def under(self, name: str) -> "Call":
        """With another likelihood, and without what that one does not take."""
        new = LIKELIHOODS[name]
        unused = None if new.size_is == self.size_is else self.size_is
        keywords = {role: code for role, code in self.keywords.items() if role != unused}
        call = replace(self, keywords=keywords, size_is=new.size_is)
        call = call if "sigma" in new.parameters else call.stating(sigma=None)
        return call.stating(likelihood=None if name == "gaussian" else literal(name))

    def of_response(self, template: str) -> "Call":
        return replace(self._on_table(), left=template.format(self.left))

    def has(self, term: str) -> bool:
        """Whether it stands alone in the formula."""
        return _bare(term) in map(_bare, _summands(self.right))

    def adding(self, term: str, instead_of: str = "") -> "Call":
        """In the place of a term that stands alone in the formula, or else at its end."""
        call = self._on_table()
        parts = _summands(call.right)
        for at, part in enumerate(parts):
            if _bare(part) == _bare(instead_of) != "":
                return replace(call, right=" + ".join([*parts[:at], term, *parts[at + 1 :]]))
        return replace(call, right=term if parts == ["1"] else f"{call.right} + {term}")

    def dropping(self, term: Term) -> "Call":
        call, name = self._on_table(), ":".join(map(spelled, term))
        others = [part for part in _summands(call.right) if part != name]
        is_alone = len(others) < len(_summands(call.right))
        return replace(
            call, right=(" + ".join(others) or "1") if is_alone else f"{call.right} - {name}"
        )

    def as_linear(self, inputs: Sequence[str], categories: Sequence[str]) -> "Call":
        """A GP as the terms of a `Linear`, which alone takes groups and a formula for sigma."""
        if not self.is_process:
            return self
        is_surface = 2 <= len(inputs) <= 3
        curves = [f"gp({', '.join(inputs)})"] if is_surface else [f"s({x})" for x in inputs]
        right = " + ".join([*curves, *categories]) or "1"
        call = replace(self._on_table(), model="Linear", right=right, unwritten=())
        return call.stating(kernel=None, mean=None)

    def fresh(self, name: str) -> str:
        """A name that no column has."""
        return self.fresh(f"{name}_") if name in self.taken else name

    def numbering_rows(self) -> tuple["Call", str]:
        call, name = self._on_table(), self.fresh("row")
        call = call.on(TABLE + _assigning(name, f"range(len({'X' if self.arrays else 'data'}))"))
        return call, name

    def on(self, template: str, **keywords: str) -> "Call":
        """On a table made from the fitted one, for which `TABLE` stands."""
        call = self._on_table()
        # Values beside the table become its columns, so that they lose the same rows.
        valued = {role: self.fresh(role) for role, code in call.keywords.items() if code == role}
        table = call.data + "".join(_assigning(name, role) for role, name in valued.items())
        keywords |= {role: literal(name) for role, name in valued.items()}
        return replace(call, data=template.replace(TABLE, table), keywords=call.keywords | keywords)

    def _on_table(self) -> "Call":
        return self if self.arrays is None else replace(self, data=self.arrays, arrays=None)

    def advice(self, words: str = "try") -> Advice:
        options = (code if k == "prior" else f"{k}={code}" for k, code in self.options.items())
        table = ["X", "y"] if self.arrays else [self.data, literal(f"{self.left} ~ {self.right}")]
        keywords = (f"{name}={code}" for name, code in self.keywords.items())
        arguments = [f"priorly.{self.model}({', '.join(options)})", *table, *keywords]
        own = f", adding your own {' and '.join(self.unwritten)} again," * bool(self.unwritten)
        return Advice(words + own, f"priorly.fit({', '.join(arguments)})")


def _assigning(name: str, code: str) -> str:
    is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return f".assign({name}={code})" if is_plain else f".assign(**{{{literal(name)}: {code}}})"


def _bare(term: str) -> str:
    return term.replace(" ", "").replace("`", "")


def _summands(text: str) -> list[str]:
    cuts = [-1, *outermost(text, "+"), len(text)]
    return [text[start + 1 : stop].strip() for start, stop in pairwise(cuts)]


def _is_default(part: object) -> bool:
    return all(value is None for name, value in vars(part).items() if not name.startswith("_"))


def _stated(spec: Spec, bound: Likelihood) -> tuple[dict[str, str], tuple[str, ...]]:
    """The model's arguments as code, and the names of those that cannot be written so."""
    options, unwritten = {}, ["priors"] * bool(spec.priors)
    if isinstance(spec, Linear):
        names = [name for name, kind in PRIORS.items() if type(spec.prior) is kind]
        if names and _is_default(spec.prior):
            options["prior"] = literal(names[0])
        elif spec.prior is not None:
            unwritten.append("prior")
        options |= {} if spec.intercept else {"intercept": "False"}
        options |= {} if spec.standardize is None else {"standardize": str(spec.standardize)}
        options |= {"unpenalized": repr(list(spec.unpenalized))} if spec.unpenalized else {}
    elif isinstance(spec, GP):
        unwritten += ["kernel"] * (repr(spec.kernel) != repr(GP().kernel))
    for name, value in (
        ("sigma", spec.sigma_formula or spec.sigma),
        ("mean", getattr(spec, "mean", None)),
    ):
        if isinstance(value, str | int | float):
            options[name] = literal(value)
        elif value is not None:
            unwritten.append(name)
    own = {name: getattr(spec.likelihood, name, None) for name in bound.parameters}
    own["link"] = bound.link if bound.link in bound.links[1:] else None
    own = {name: value for name, value in own.items() if value is not None}
    plain = [f"{k}={literal(v)}" for k, v in own.items() if isinstance(v, str | int | float)]
    if bound.name not in LIKELIHOODS or len(plain) < len(own):
        unwritten.append("likelihood")
    if bound.name in LIKELIHOODS and plain:
        options["likelihood"] = f"priorly.likelihoods.{type(bound).__name__}({', '.join(plain)})"
    elif bound.name in LIKELIHOODS and not bound.is_gaussian:
        options["likelihood"] = literal(bound.name)
    return options, tuple(unwritten)
