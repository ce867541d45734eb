"""The one error that bad input raises."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The data, model or options cannot be used. The message names the cause and the fix."""


def name_hint(given: object, names: Iterable[str]) -> str:
    """The name that was probably meant, or else the first of those that exist."""
    names = list(dict.fromkeys(names))
    if close := difflib.get_close_matches(str(given), names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"They are {', '.join(names[:20])}{', ...' if len(names) > 20 else '.'}"
