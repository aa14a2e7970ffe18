"""Compilation to a `no_std` Rust crate with a C header."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensmith._command import check_keywords, execute
from tensmith._scratch import Scratch
from tensmith._sources import Export, using
from tensmith.calibration import saved_statistics

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tensmith._options import CompileOptions, StrPath


class Compilation:
    """A compiled model. It prints as the command's summary."""

    def __init__(self, folder: Path, summary: str, details: dict[str, Any]) -> None:
        self._summary = summary
        self.folder = folder
        """The crate."""
        self.details = details
        """All that `tensmith compile --json` tells: `memory_bytes`, `constant_bytes`, `inputs`, `outputs` and more."""

    def __repr__(self) -> str:
        return self._summary


def compile(
    source: Any,
    output: StrPath,
    *,
    example: Any = None,
    progress: bool | None = None,
    **options: Unpack[CompileOptions],
) -> Compilation:
    """Compiles a model to a crate with static memory and no interpreter.

    Args:
        source: Anything that `convert` takes. A quantized .tflite file is compiled as it is.
        output: The folder to write, which is left as it was unless all goes well.
        example: Arguments to trace a live model with, if it does not say what it takes.
        progress: Whether to show it. By default it shows in a terminal or a notebook.
        options: Those of `tensmith compile`, such as `quantize="int8"`. Samples are given as to `convert`.
    """
    from tensmith._samples import take

    given: dict[str, Any] = dict(options)
    check_keywords("compile", given)
    calibration, check_inputs = take(given, "calibration"), take(given, "check_inputs")
    with Scratch() as scratch:
        given |= {"output": Path(output), "statistics": saved_statistics(given.get("statistics"), scratch)}

        def work(export: Export) -> tuple[str, Any]:
            return execute("compile", [export.path], {**export.options, **given}, progress, calibration, check_inputs)

        return Compilation(Path(output).absolute(), *using(source, example, scratch, work))
