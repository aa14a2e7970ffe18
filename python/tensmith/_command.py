"""Runs one of the commands, with keywords for its options."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensmith import _native
from tensmith._flags import as_keywords, keywords_of
from tensmith._progress import Progress
from tensmith.errors import _suggestion

if TYPE_CHECKING:
    from tensmith._samples import Held


def check_keywords(command: str, options: Mapping[str, Any]) -> None:
    known = keywords_of(command).keys() - {"output"}
    for name in options.keys() - known:
        raise TypeError(f"there is no option `{name}`.{_suggestion(name, known)}")


def arguments_of(command: str, options: Mapping[str, Any]) -> list[str]:
    arguments = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if keywords_of(command)[name]:
            arguments += [f"{flag}={text}" for text in _texts(name, value)]
        elif value:
            arguments.append(flag)
    return arguments


def execute(
    command: str,
    models: Sequence[Path],
    options: Mapping[str, Any],
    progress: bool | None = False,
    calibration: Held | None = None,
    inputs: Held | None = None,
) -> tuple[str, Any]:
    """What the command tells people, and what it tells scripts."""
    arguments = [command, *arguments_of(command, options), "--", *map(os.fspath, models)]
    with Progress(progress) as shown:
        text, data = _native.execute(arguments, calibration, inputs, shown.tick)
    return as_keywords(text.rstrip("\n")), json.loads(data)


def type_name(dtype: Any) -> str:
    """The name of an element type of NumPy, TensorFlow or JAX."""
    import numpy as np

    return dtype if isinstance(dtype, str) else np.dtype(getattr(dtype, "as_numpy_dtype", dtype)).name


def _texts(name: str, value: Any) -> list[str]:
    if value is None:
        return []
    if name.endswith("_type"):
        return [type_name(value).replace("float32", "float")]
    if isinstance(value, os.PathLike):
        return [os.fspath(value)]
    if isinstance(value, Mapping):
        return [f"{key}={','.join(_texts(name, own))}" for key, own in value.items()]
    if isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "shape", None) == ():
        return [str(value)]
    texts = ["?" if own is None else text for own in value for text in _texts(name, own) or [""]]
    return ["x".join(texts)] if name == "image_size" else texts
