"""What tensmith raises. Each message names the cause, and what to try."""

import json
from collections.abc import Iterable, Sequence

from tensmith._flags import as_keywords


class Error(Exception):
    """The base of all of tensmith's errors."""

    ops: Sequence[dict[str, str]] = ()
    """Every op at fault, with its `op`, `layer` and `cause`. The message names only the first few."""


class UsageError(Error, ValueError):
    """An option or an input does not fit the model."""


class FormatError(Error, ValueError):
    """A file is damaged, or holds something that tensmith does not read."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class UnsupportedError(Error):
    """Some ops have no form that the target takes."""


class AccuracyError(Error):
    """The converted model's results are too far from the source's."""


class RunError(Error, RuntimeError):
    """A model failed as it ran."""


def _from_native(kind: str, details: str) -> Error:
    found = json.loads(details)
    error: Error = globals()[kind](as_keywords(found["error"]))
    error.ops = found["ops"]
    return error


def _suggestion(name: str, known: Iterable[str]) -> str:
    """A question to end a message with, if some name is close to a wrong one."""
    from difflib import get_close_matches

    return "".join(f" Did you mean `{nearest}`?" for nearest in get_close_matches(name, list(known), 1, 0.5))
