"""The command line's options, which are this package's keywords: `--input-shape` is `input_shape`."""

import re
from functools import cache

from tensmith import _native


@cache
def keywords_of(command: str) -> dict[str, bool]:
    """Each keyword of a command, with whether it takes a value."""
    return {flag.replace("-", "_"): takes_value for flag, takes_value in _native.options_of(command)}


def as_keywords(message: str) -> str:
    """A message that is worded for the command line, as it reads in Python."""

    def keyword(found: re.Match[str]) -> str:
        name, value = found[1].replace("-", "_"), found[2]
        match (keywords_of("convert") | keywords_of("compile")).get(name):
            case None:
                return found[0]
            case False:
                return f"{name}=True"
        return name if value is None else f"{name}={value if value.isdigit() else repr(value)}"

    return re.sub(r"(?<![^`'(])--([a-z][\w-]*)(?: <[^>]*>| ([^`\s]+)(?=`))?", keyword, message)
